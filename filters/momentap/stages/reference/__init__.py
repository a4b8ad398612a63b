"""Stages that make x from d, for a filter that is given no reference."""
