"""What a table says about its samples outside the numbers: in the lines above them, or in cells beside them."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from momentap_client.files.clock import LONGEST_BARE_STEP, SECONDS, Trend, rate_of_interval

_RATE = r"(?:sampl(?:e|ing)|scan|data)[ _-]?(?:rate|freq(?:uency)?)|samples per second|fs|sfreq|^\W*rate"
_INTERVAL = (
    r"sampl(?:e|ing)[ _-]?(?:interval|period)|x?[ _]?increment|delta[ _]?[xt]|dt|t_?inc|time[ _]?step|^\W*interval"
)
_UNIT = r"[kMG]?(?:Hz|Sa?/s|sps)|[mµμun]?s(?:ec(?:onds?)?)?|min"
_SETTING = re.compile(
    rf"(?<![a-z])(?:(?P<rate>{_RATE})|{_INTERVAL})[\s_(\[]*(?:in )?(?P<before>{_UNIT})?[\s)\]:=\"']*"
    rf"(?P<value>\d+(?:[.,]\d+)*(?:e[-+]?\d+)?)(?P<after> *[^\W\d][\w/]*|\t(?:{_UNIT})\b)?",
    re.IGNORECASE,
)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_PREFIXES = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_IN_DECIBELS = re.compile(r"\bdB scale|\b(?:samples?|values) (?:are )?in dB\b", re.IGNORECASE)
_INTERLEAVED = re.compile(r"\balternate lines|\binterleaved\b", re.IGNORECASE)
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,]\d+)?)(?![\d:])")


def stated_rate(remarks: Sequence[str]) -> float | None:
    """The rate in remarks such as "Sample Rate = 2 kHz" or "Increment 5e-4", unless they disagree."""
    rates = [rate for remark in remarks for setting in _SETTING.finditer(remark) if (rate := _rate_in(setting))]
    return rates[0] if rates and np.allclose(rates, rates[0], rtol=0.01, atol=0) else None


def _rate_in(setting: re.Match[str]) -> float | None:
    text, unit = setting["value"], setting["before"] or (setting["after"] or "").strip()
    if text.count(".") + text.count(",") > 1 or not 0 < (value := float(text.replace(",", "."))) < np.inf:
        return None
    if unit and not re.fullmatch(_UNIT, unit, re.IGNORECASE):
        return None
    if re.search("hz|/s|sps", unit, re.IGNORECASE) or (setting["rate"] and not unit):
        is_doubtful = unit[:1] == "m" or ("," in text and _THOUSANDS.fullmatch(text))
        return None if is_doubtful else value * _PREFIXES.get(unit[:1], 1)
    if not unit and value >= LONGEST_BARE_STEP:
        return None
    scale = SECONDS.get(re.sub("ec.*", "", unit.lower()), 1.0)
    _, digits, exponent = Decimal(text.replace(",", ".")).as_tuple()
    # An interval of one or two digits is meant exactly: 0.003 s is not 300 Hz.
    return rate_of_interval(scale * value, scale * 10.0 ** int(exponent) * (len(digits) > 2))


def why_not_samples(remarks: Sequence[str], signals: int) -> str | None:
    """What the remarks say that makes a column something else than one signal's samples."""
    if any(map(_IN_DECIBELS.search, remarks)):
        return "its values are in dB, which drops their signs; export them on a linear scale"
    if signals == 1 and any(map(_INTERLEAVED.search, remarks)):
        return "its channels take turns in one column; export them side by side"
    return None


def rate_of_stamps(cells: Sequence[str]) -> float | None:
    """The rate that cells such as "0:00.003" or "2024-03-01 10:00:00.004" give, if they run evenly."""
    clocks = [clock for cell in cells if (clock := _CLOCK.search(cell))]
    # Without a fraction or a third part, 10:15 is as likely hours and minutes.
    if len(clocks) < max(len(cells), 2) or not any(clock[1] or len(clock[3]) > 2 for clock in clocks):
        return None
    times = np.array([[3600 * int(c[1] or 0) + 60 * int(c[2]) + float(c[3].replace(",", "."))] for c in clocks])
    trend = Trend.of([times])
    return trend.rate() if trend.keeps_time([times]) else None
