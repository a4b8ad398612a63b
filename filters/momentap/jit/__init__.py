"""SIMD primitives, FFTs, compiling and its cache. No other package uses the internals of numba."""
