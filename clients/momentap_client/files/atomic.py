"""Files that appear whole or not at all, and never in the place of an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from momentap.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary name to write to, which becomes `path` only if the block ends without an error."""
    if path.exists() and not (path.is_file() or path.is_dir()):
        yield path  # A device such as /dev/null must be written to, not replaced.
        return
    target = path.resolve()
    temporary = _reserve(path)
    try:
        if target.exists():
            shutil.copymode(target, temporary)
        yield temporary
        with temporary.open("ab") as file:
            os.fsync(file.fileno())  # Some file systems tell only now that they have no room.
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def check_targets(targets: Iterable[Path | None], inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work, to write where that would fail or destroy an input or another result."""
    taken = {source: "an input" for source in inputs if source}
    for target in filter(None, targets):
        if target.is_char_device() or target.is_fifo():
            continue
        for other, role in taken.items():
            linked = target.exists() and other.exists() and target.samefile(other)
            if linked or target.resolve() == other.resolve():
                raise InputError(f"{target} is also {role}, and would be overwritten; choose another name")
        _reserve(target).unlink()
        taken[target] = "another output"


def _reserve(path: Path) -> Path:
    """Make an empty hidden file beside `path`: a rename is atomic only within one file system."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file's name")
    temporary = path.resolve().with_name(f".momentap-{secrets.token_hex(6)}.part")
    try:
        temporary.touch(exist_ok=False)
    except FileNotFoundError:
        raise InputError(f"cannot write {path}: the folder {path.parent} does not exist") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return temporary
