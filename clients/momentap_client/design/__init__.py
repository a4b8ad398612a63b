"""From a recording to taps, step and momentum: what `momentap design` does between reading and printing."""
