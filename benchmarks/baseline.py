"""Builds and calls the C loops of baseline.c."""

import ctypes
import os
import platform
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from momentap.jit.vectors import aligned

FLAGS = ["-O3", "-march=native", "-ffast-math", "-funroll-loops", "-fvariable-expansion-in-unroller", "-fPIC"]
if platform.machine() == "x86_64":
    FLAGS.append("-mprefer-vector-width=512")


@cache
def library(dtype, name="baseline"):
    compiler, real = os.environ.get("CC", "gcc"), {"float64": "double", "float32": "float"}[dtype]
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name(f"{name}.c")
        subprocess.run([compiler, *FLAGS, f"-DREAL={real}", "-c", source, "-o", "loops.o"], cwd=folder, check=True)
        # Linking with -ffast-math would turn denormals off for the whole process.
        subprocess.run([compiler, "-shared", "loops.o", "-o", "loops.so"], cwd=folder, check=True)
        return ctypes.CDLL(f"{folder}/loops.so")


def loop(name, x, d, taps, step, other):
    """A function that runs a C loop over x and d from zero weights, and returns e. All memory is ready beforehand."""
    real, function = np.ctypeslib.as_ctypes_type(x.dtype), getattr(library(x.dtype.name), name)
    function.argtypes, function.restype = [ctypes.c_void_p] * 5 + [ctypes.c_long] * 2 + [real] * 2, None
    w, m, e = (aligned(size, x.dtype) for size in (taps, taps, len(d)))
    arrays = np.pad(x, (taps - 1, 1)), d, w, m, e

    def run():
        w[:] = m[:] = 0
        function(*(array.ctypes.data for array in arrays), len(d), taps, step, other)
        return e

    return run


def peak(dtype):
    """A function that does multiply-adds as fast as the processor can, and returns how many."""
    function, numbers = library(dtype).peak, np.full(256, 0.5, dtype)
    function.argtypes, function.restype = [ctypes.c_void_p, ctypes.c_long], ctypes.c_long
    return lambda: function(numbers.ctypes.data, 1_000_000)
