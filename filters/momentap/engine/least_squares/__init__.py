"""The engine that solves least squares over a whole record, by FFT, beside a filter that tracks."""
