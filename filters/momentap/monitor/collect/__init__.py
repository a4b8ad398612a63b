"""Compiled code that turns the sample buffer into running statistics."""
