"""From a recording to taps and a fixed step and momentum, by theory that a trial then checks."""
