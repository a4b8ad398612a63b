"""The experiments of `momentap reproduce`, one figure a function.

Each takes a `Lab` and the path of an image, runs ensembles of `Filter`, draws them over the theory, and
returns its `Finding`s.
"""
