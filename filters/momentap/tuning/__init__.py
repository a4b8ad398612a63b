"""The tuner: what `run` and `design` choose for a recording, whether it is in arrays or in files."""
