"""The pure functions of `momentap.theory`, which rules and the monitor also use.

Nothing is imported here, so that settings can use `stability` without loading the rest.
"""
