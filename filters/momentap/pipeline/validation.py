"""Checking the samples that a caller gives."""

from contextlib import suppress
from typing import Any

import numpy as np

from momentap.config import Config
from momentap.constellations import constellation
from momentap.errors import InputError
from momentap.sizes import sample_limit

#: A known symbol may be this many times as large as the constellation's largest. ±1±j for QPSK is √2 times.
_MOST_KNOWN = 1.25


def check(config: Config, x: Any, d: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """Return x as (n, x_channels) and d as (n, d_channels), or raise InputError."""
    x, d, _ = arrange(config, x, d)
    check_values(config, x, d)
    return x, d


def arrange(config: Config, x: Any, d: Any) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """Check all but the values. Also return the shape of d as given, which y and e take."""
    if not config.x_channels:
        if d is not None and x is not None and np.size(x):
            raise InputError("this filter makes its own reference: give it one signal, process(d)")
        d = numbers(config, "d", x if d is None else d)
        columns = _columns(config, "d", d)
        return np.empty((len(columns), 0)), columns, d.shape
    if config.constellation is not None:
        return _arrange_symbols(config, x, d, constellation(config.constellation).peak)
    if d is None:
        raise InputError("d is missing: this filter takes a reference and a desired signal, process(x, d)")
    x, d = numbers(config, "x", x), numbers(config, "d", d)
    rows, columns = (
        _columns(config, "x", x),
        _columns(config, "d", d),
    )
    if len(rows) != len(columns):
        raise InputError(f"x and d differ in length: x has {len(rows)} samples and d has {len(columns)}")
    return rows, columns, d.shape if d.size or config.d_channels == 1 else columns.shape


def _arrange_symbols(config: Config, x: Any, d: Any, peak: float) -> tuple[np.ndarray, np.ndarray, tuple[int, ...]]:
    """An equaliser has a row of x for each symbol, and its d is 0 where the symbol is not known."""
    x, samples = numbers(config, "x", x), config.inputs
    if x.ndim < 2 and x.size % samples:
        raise InputError(f"x has {x.size} samples, which is not a whole number of symbols at {samples} samples each")
    rows = x.reshape(-1, samples) if x.ndim < 2 else _columns(config, "x", x)
    if d is None:
        return rows, np.zeros((len(rows), 1), config.dtype), (len(rows),) * bool(x.ndim)
    d = numbers(config, "d", d)
    known = _columns(config, "d", d)
    if len(known) != len(rows):
        raise InputError(
            f"x has {len(rows)} symbols and d has {len(known)}: give the rest of x in a call with no d, "
            "or put 0 in d for each symbol that is not known"
        )
    if _MOST_KNOWN * peak < (largest := np.abs(known).max(initial=0)) < np.inf:
        raise InputError(
            f"a known symbol has magnitude {largest:.3g}, but the constellation's largest has {peak:.3g}: "
            "scale the symbols to match, or give their points as the constellation"
        )
    return rows, known, d.shape


def check_values(config: Config, x: np.ndarray, d: np.ndarray) -> None:
    """Raise InputError for the first sample that is infinite, past the limit, or NaN where that is no gap."""
    check_signal(config, "x", x.reshape(-1, config.x_channels or 1))
    check_signal(config, "d", d.reshape(-1, config.d_channels))


def check_signal(config: Config, name: str, signal: np.ndarray) -> None:
    """`check_values` for one two-dimensional array."""
    check_finite(config, name, np.where(np.isnan(signal), 0, signal) if config.missing == "skip" else signal)


def check_finite(config: Config, name: str, signal: np.ndarray) -> None:
    """The same where NaN is no gap."""
    limit = sample_limit(config.dtype)
    if not signal.size or (signal.size < 4096 and signal.dtype.kind in "fc" and _is_small(signal, limit)):
        return
    sizes = np.abs(signal) if signal.dtype.kind == "c" else signal
    if float(sizes.max()) <= limit and float(sizes.min()) >= -limit:
        return
    row, column = np.argwhere(~(np.abs(sizes, dtype=np.longdouble) <= limit))[0]
    place, value = (
        f"{name}[{row}, {column}]" if signal.shape[1] > 1 else f"{name}[{row}]",
        signal[row, column],
    )
    if np.isfinite(value):
        raise InputError(f"{place} is {value:g}, past the limit of {limit:g} for {config.dtype}")
    advice = ', or the filter made with missing="skip"' if np.isnan(value) and name in ("x", "d", "e") else ""
    raise InputError(f"{place} is {'NaN' if np.isnan(value) else 'infinite'}: samples must be finite{advice}")


def _is_small(signal: np.ndarray, limit: float) -> bool:
    """A quick test that passes nearly every short frame."""
    return float(np.vdot(signal, signal).real) <= limit * limit


def mask(adapt: Any, count: int, columns: int) -> np.ndarray:
    """`adapt` as a byte, 0 or 1, for each sample of d."""
    flags = np.asarray(adapt)
    if flags.dtype.kind not in "biu" and flags.size:
        raise InputError(f"adapt should be True or False, or one of them for each sample, not {adapt!r:.40}")
    if flags.shape not in ((), (count,), (count, columns)):
        raise InputError(f"adapt has shape {flags.shape}, but there are {count} samples")
    return np.broadcast_to((flags != 0).T, (columns, count)).T.astype(np.uint8, order="C")


def check_loop(config: Config) -> None:
    """Raise InputError unless the filter has `output` and `update`."""
    if config.align or config.suppress or config.reference is not None or config.constellation is not None:
        raise InputError("output and update take no align, suppress, reference or constellation: use process")


def arrange_x(config: Config, x: Any) -> tuple[np.ndarray, tuple[int, ...]]:
    """x as (n, x_channels), and the shape of the y that it gives."""
    x = numbers(config, "x", x)
    rows = _columns(config, "x", x)
    several = config.d_channels > 1 or (config.channels and x.ndim > 1)
    single = x.ndim < 1 + (config.x_channels > 1) and x.size
    return rows, (len(rows),) * (not single) + (config.d_channels,) * bool(several)


def arrange_e(config: Config, e: Any) -> np.ndarray:
    """e as (n, d_channels)."""
    return _columns(config, "e", numbers(config, "e", e))


def numbers(config: Config, name: str, given: Any) -> np.ndarray:
    """Whatever was given, as an array of a kind that the filter can take."""
    if type(given) is not np.ndarray and np.ma.is_masked(given):
        if config.missing != "skip":
            raise InputError(f'{name} has masked samples: fill them, or make the filter with missing="skip"')
        given = (given * 1.0).filled(np.nan)
    try:
        signal = np.asarray(given)
    except ValueError:
        raise InputError(f"{name} has rows of unequal length") from None
    if signal.dtype == object and hasattr(given, "to_numpy"):  # pandas, with nullable columns
        with suppress(TypeError, ValueError):
            signal = given.to_numpy(np.float64, na_value=np.nan)
    kind = signal.dtype.kind
    if kind == "c" and not config.is_complex:
        raise InputError(f'{name} is complex, but the filter is {config.dtype}: make it with dtype="complex128"')
    if kind not in "fiubc":
        raise InputError(f"{name} should be numbers, not {'text' if kind in 'US' else 'other objects'}")
    return signal


def _columns(config: Config, name: str, signal: np.ndarray) -> np.ndarray:
    count, setting = (config.x_channels, "inputs") if name == "x" else (config.d_channels, "outputs")
    setting = "channels" if config.channels else setting
    if signal.ndim == 2 and signal.shape[1] == count:
        return signal
    if signal.ndim < 2 and (count == 1 or signal.size in (0, count)):
        return signal.reshape(-1, count)
    expected = "(n,)" if count == 1 else f"(n, {count})"
    advice = ""
    if signal.ndim == 2:
        flipped = signal.shape[0] == count
        advice = (
            ": transpose it" if flipped else f": pick channels, or make the filter with {setting}={signal.shape[1]}"
        )
    raise InputError(f"{name} has shape {signal.shape}, but with {setting}={count} it should be {expected}{advice}")
