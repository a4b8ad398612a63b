"""Which columns are x and which are d: those that the user names, else the only reading that makes sense."""

import re
from collections.abc import Callable, Sequence

from momentap.errors import InputError
from momentap_client.files.recording import Column, Recording

_X_NAME = re.compile(r"(x|u|in|input|ref|reference|far|far_?end)[ _:]?\d*")
_D_NAME = re.compile(r"(d|y|out|output|mic|microphone|desired|primary|near|near_?end)[ _:]?\d*")


def choose(recording: Recording, wanted: str, beside: str | None = None) -> list[int]:
    """The columns in a comma-separated list of names, numbers from 1 and ranges such as 7-9.

    Numbers are names if each of them, here and in the list `beside` this one, is a column's name.
    """
    if "," in wanted and (found := _by_name(recording, wanted)):
        return found
    names = {_bare(column.name) for column in recording.columns}
    numbers = (number for item in f"{wanted},{beside or ''}".split(",") for number in _numbers(item.strip()))
    are_names = all(str(number) in names for number in numbers)
    return [index for item in wanted.split(",") for index in _one(recording, item.strip(), are_names)]


def choose_all(recording: Recording, flag: str, many: bool) -> list[int]:
    """Every signal of a file that is all x or all d; unless `many` may be, it must have just one."""
    signals = _signals(recording)
    if len(signals) > 1 and not (many or recording.is_sound):
        raise InputError(f"{recording.name} has several signals; choose with {flag}: {_listing(recording)}")
    return signals


def choose_both(recording: Recording, x_wanted: str | None, d_wanted: str | None) -> tuple[list[int], list[int]]:
    """x and d from a single file."""
    x = choose(recording, x_wanted, d_wanted) if x_wanted else []
    d = choose(recording, d_wanted, x_wanted) if d_wanted else []
    if x and d:
        return x, d
    rest = [index for index in _signals(recording) if index not in x + d]
    if len(rest) < (1 if x or d else 2):
        unusable = [f" {column.problem}." for column in recording.columns if column.role == "other"]
        raise InputError(
            f"{recording.name} has one signal, but x and d are needed. It holds {_listing(recording)}."
            f"{''.join(unusable[-1:])} Give a second file, choose with --x and --d, or use a preset that "
            "needs no reference (hum, enhance)"
        )
    if d:
        return rest, d
    named_x, named_d = (
        [index for index in rest if pattern.fullmatch(_bare(recording.columns[index].name))]
        for pattern in (_X_NAME, _D_NAME)
    )
    if x and (len(rest) == 1 or len(named_d) == 1):
        return x, named_d or rest
    if not x:
        if named_x and named_d and len(named_x + named_d) == len(rest):
            return named_x, named_d
        if len(rest) == 2 and (named_d == rest[:1] or named_x == rest[1:]):
            return rest[1:], rest[:1]
        if len(rest) == 2 and not (recording.is_sound or named_x or named_d):
            first, second = map(recording.title, rest)
            recording.notes.append(f"{recording.name}: x is {first} and d is {second}; --x and --d choose otherwise.")
        if len(rest) == 2 or recording.is_sound:
            return rest[:-1], rest[-1:]
    raise InputError(f"{recording.name} has several signals; choose with --x and --d: {_listing(recording)}")


def _signals(recording: Recording) -> list[int]:
    signals = [index for index, column in enumerate(recording.columns) if column.role == "signal"]
    if not signals:
        raise InputError(f"{recording.name} has no signal; choose a column: {_listing(recording)}")
    return signals


def _numbers(item: str) -> range:
    found = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", item)
    return range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)


def _one(recording: Recording, item: str, numbers_are_names: bool) -> list[int]:
    numbers = _numbers(item)
    if numbers and numbers_are_names:
        return [index for number in numbers for index in _by_name(recording, str(number))]
    named = _by_name(recording, item)
    if numbers and numbers[0] >= 1 and numbers[-1] <= len(recording.columns):
        if named and named != [numbers[0] - 1]:
            other = recording.title(named[0])
            recording.notes.append(f"{recording.name}: {item} is taken as a position, not as {other}.")
        return [number - 1 for number in numbers]
    if not named:
        what = "channel" if recording.is_sound else "column"
        raise InputError(f"{recording.name} has no {what} {item!r}; it has {_listing(recording)}")
    return named


def _by_name(recording: Recording, name: str) -> list[int]:
    """The closest match wins: exact, then in any case, then without a unit, then an alias."""
    tests: Sequence[Callable[[Column], bool]] = (
        lambda column: column.name == name,
        lambda column: column.name.casefold() == name.casefold(),
        lambda column: _bare(column.name) == name.casefold(),
        lambda column: name in column.aliases or name.casefold() in map(_bare, column.aliases),
    )
    for test in tests if name else ():
        if found := [index for index, column in enumerate(recording.columns) if test(column)]:
            is_matrix = all(recording.columns[i].name.casefold().startswith(f"{name.casefold()}:") for i in found)
            if len(found) > 1 and not is_matrix:
                places = " and ".join(str(index + 1) for index in found)
                raise InputError(f"{recording.name}: columns {places} are all called {name!r}; choose by number")
            return found
    return []


def _bare(name: str) -> str:
    """A name without its unit, as in "Voltage (mV)"."""
    return re.sub(r"\s*[(\[].*[)\]]$", "", name).casefold()


def _listing(recording: Recording) -> str:
    items = [
        str(index + 1) + (f" {column.name!r}" if column.name else "") + " (time)" * (column.role == "time")
        for index, column in enumerate(recording.columns[:24])
    ]
    return ", ".join(items) + (f", … {len(recording.columns)}" if len(recording.columns) > 24 else "")
