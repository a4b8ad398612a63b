"""The engines of rules that work a block at a time, in the frequency domain."""
