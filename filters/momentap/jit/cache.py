"""The disk cache of compiled code. Whatever is wrong with it, the code is compiled again and the program goes on.

An entry is one file, named after the function's sources, its signature, the processor and the versions of Python
and numba. So entries never go stale, and processes share them with no index and no lock.
"""

import hashlib
import pickle
import sys
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_CHECKSUM_BYTES = 4


def folders() -> list[Path]:
    """Where entries are looked for. A new one goes to the first that can be written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "momentap")]
    return [Path(__file__).parent / "__pycache__", platformdirs.user_cache_path("momentap")]


class _Cache(NullCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._name(signature, context.codegen())
        for folder in folders():
            with suppress(OSError):
                data = (folder / name).read_bytes()
                if data[_CHECKSUM_BYTES:] and _checksum(data[_CHECKSUM_BYTES:]) == data[:_CHECKSUM_BYTES]:
                    # Finished code needs only the runtime. Setting up the whole compiler would take half a second.
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.loads(data[_CHECKSUM_BYTES:]))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # It holds addresses of this process.
            return
        data, name = dumps(result._reduce()), self._name(signature, result.codegen)
        for folder in folders():
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                with tempfile.TemporaryDirectory(dir=folder) as scratch:
                    Path(scratch, name).write_bytes(_checksum(data) + data)
                    Path(scratch, name).replace(folder / name)
                return

    def _name(self, signature: Any, codegen: Any) -> str:
        key = self._function.__qualname__, str(signature), codegen.magic_tuple(), numba.__version__, sys.version
        return f"{self._function.__name__}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.kernel"


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES)


def cached(compiled: Any) -> Any:
    """Give this cache to a dispatcher or a C callback that has not compiled yet."""
    compiled._cache = _Cache(compiled.__wrapped__)
    return compiled
