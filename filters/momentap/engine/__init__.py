"""The compiled loops that run a rule. Importing any of them imports numba."""
