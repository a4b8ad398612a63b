"""From the figures to what the user reads: the state, the advice and the details."""
