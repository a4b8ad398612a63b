"""Compiling with numba, with a disk cache that cannot go stale.

numba's cache watches only the file that holds the cached function. Here the cache entry is named after a hash
of every source file and constant that the function can reach, so an edit to a helper elsewhere recompiles it.
"""

import hashlib
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from functools import cache, wraps
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock as _compiling
from numba.core.errors import NumbaError
from numba.extending import overload, register_jitable

from momentap.errors import InputError
from momentap.jit.cache import cached
from momentap.jit.helpers import HelperCompiler
from momentap.state import Record

Function = TypeVar("Function", bound=Callable[..., Any])

# Full fastmath would delete the checks for NaN.
_FAST = {"reassoc", "contract", "nsz"}
#: The functions of these packages are compiled by numba's own means, or not at all.
_FOREIGN = sys.stdlib_module_names | {"llvmlite", "numba", "numpy", "scipy"}
_registered: set[FunctionType] = set()
_dispatchers: list[Any] = []

if hasattr(os, "register_at_fork"):  # A child forked while another thread compiles would wait for ever.
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


def inline(function: Function) -> Function:
    """Mark a helper of compiled code. It takes its caller's floating-point flags.

    Plain functions that a kernel reaches are marked on sight, so rules need not import numba.
    """
    with _compiling:
        if function not in _registered:
            register_jitable(
                forceinline=True, error_model="numpy", no_cfunc_wrapper=True, pipeline_class=HelperCompiler
            )(function)
            _registered.add(cast(FunctionType, function))
    return function


def stand_in(original: Callable[..., Any], function: Callable[..., Any]) -> None:
    """Compile calls of `original`, such as a class, as calls of a function that has the same parameters."""
    overload(original, strict=False, jit_options={"forceinline": True})(wraps(function)(lambda *_, **__: function))


def kernel(function: Function) -> Function:
    """Compile on first call, for Python to call. Sums may be reordered so that loops vectorise."""
    _name_after_sources(function)
    return cast(Function, cached(numba.njit(nogil=True, fastmath=_FAST, error_model="numpy")(function)))


def routine(function: Callable[[int, int, int, int], int], *, reorder: bool = False) -> Any:
    """Compile now, for compiled code to call through `vectors.call(routine.address, ...)`.

    Calling by address lets one driver serve every rule, instead of being compiled again for each.
    The four integers are the address of a plan and three arguments. Keep the result alive while it is in use.
    """
    _name_after_sources(function)
    options = {"fastmath": _FAST if reorder else False, "error_model": "numpy"}
    compiled = cached(CFunc(function, (_SIGNATURE.args, _SIGNATURE.return_type), {}, options))
    try:
        compiled.compile()
    except NumbaError as error:  # Only a rule from outside can cause this.
        raise InputError(f"the rule's update cannot be compiled: {error}") from None
    return compiled


def entry(function: Function) -> Function:
    """Compile a function of integers and floats now, for Python to call at the lowest cost a call."""
    _name_after_sources(function)
    compiled = cached(numba.njit(nogil=True, error_model="numpy")(function))
    _dispatchers.append(compiled)  # It owns the code. Calling that directly saves choosing a signature each time.
    *kinds, _ = function.__annotations__.values()
    return cast(Function, compiled.compile(numba.int64(*(numba.typeof(kind()) for kind in kinds))))


_SIGNATURE = numba.int64(numba.int64, numba.int64, numba.int64, numba.int64)


def _name_after_sources(function: Any) -> None:
    facts = "\n".join([*_reach(function, {function}), str(_checksum(__file__))])
    function.__qualname__ = f"{function.__name__}_{hashlib.sha256(facts.encode()).hexdigest()[:16]}"


def _reach(function: FunctionType, seen: set[Any]) -> Iterator[str]:
    """Describe the source and the constants that a function depends on."""
    code, ours = function.__code__, function.__module__.startswith("momentap.")
    # A function from a notebook has no file, and one from elsewhere may be edited while the process runs.
    # Loading a kernel imports the modules that it was built from, so equal code in two modules is two kernels.
    text = _checksum(code.co_filename) if ours else list(_instructions(code))
    yield f"{function.__module__}.{function.__name__} {text}"
    values = [*(cell.cell_contents for cell in function.__closure__ or ()), *(function.__defaults__ or ())]
    names = list(_names(code))
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    modules = [vars(value) for value in values if isinstance(value, ModuleType) and _is_followed(value.__name__)]
    values += [module[name] for module in modules for name in names if name in module]
    for value in values:
        # Dispatchers and intrinsics both keep their Python function in __wrapped__.
        source = getattr(value, "__wrapped__", value)
        if isinstance(source, FunctionType) and _is_followed(source.__module__):
            if source not in seen:
                seen.add(source)
                if source is value:
                    inline(source)
                yield from _reach(source, seen)
        elif isinstance(value, type) and issubclass(value, Record) and value is not Record:
            yield repr(value.dtype)
        elif isinstance(value, np.ndarray):
            yield value.tobytes().hex()
        elif isinstance(value, int | float | complex | str | tuple | np.dtype | np.generic | type):
            yield repr((value, getattr(value, "_fields", ())))


def _is_followed(module: str) -> bool:
    return module.partition(".")[0] not in _FOREIGN


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _instructions(code: CodeType) -> Iterator[Any]:
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        yield list(_instructions(constant)) if isinstance(constant, CodeType) else constant


@cache
def _checksum(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())
