"""The filters that are worth a trial, for each kind of signal."""

from typing import Any

import numpy as np

from momentap.config import Config
from momentap.presets.base import MOST_FOR_RLS, Signals
from momentap.tuning.planning.plan import Plan
from momentap.tuning.planning.prefit import regularisation
from momentap.tuning.source import Block, Source

_USUAL_RATE = 16_000  # Hz, for sound that states none.
_ROOM_SECONDS, _MOST_LOUDSPEAKERS = 0.256, 8  # What the echo preset is made for.
_SOUND_TAPS, _DATA_TAPS = (1024, 256, 64), (32, 16, 8, 4, 2, 64, 128, 256, 1024)  # The likeliest first.
_SAMPLES_A_WEIGHT, _MOST_WEIGHTS = 16, 1 << 16  # A longer filter would not converge within its trial.
_FEW_WEIGHTS = 64  # With more, RLS is much slower than the default rule,
_QUICK_WORK = 1e9  # which matters once weights squared times samples exceed this: about 0.2 s.
_LONG_MEMORY = 2  # In lengths of the excerpt.
_MEMORIES = (1024, 256, 64, 16)  # Samples, for a system that moves. RLS needs at least
_MEMORY_A_WEIGHT = 4  # so many for each weight.


def audio_rate(source: Source) -> float:
    """The rate of a second or more of sound, and else 0."""
    rate = Signals(rate=source.rate or _USUAL_RATE).audio_rate
    return rate if source.is_sound and not source.is_complex and rate <= (source.frames or np.inf) else 0.0


def lengths(source: Source, plan: Plan) -> list[dict[str, Any]]:
    """Changes to the plan that suit this kind of signal, the likeliest first."""
    if plan.settings.keys() & {"preset", "taps"}:
        return [{}]
    rate = audio_rate(source)
    most = min((source.frames or np.inf) / _SAMPLES_A_WEIGHT, _MOST_WEIGHTS) / source.inputs
    found: list[dict[str, Any]] = [
        {"taps": taps}
        for taps in ((round(_ROOM_SECONDS * rate), *_SOUND_TAPS) if rate else _DATA_TAPS)
        if taps <= most and _is_affordable(plan.changed(taps=taps).config)
    ] or [{"taps": 1}]
    if plan.settings.keys() & {"rule", "misadjustment"}:
        return found
    if not rate:
        return [each | {"rule": "rls" if _suits_rls(each["taps"] * source.inputs, source) else None} for each in found]
    if source.rate and source.inputs <= _MOST_LOUDSPEAKERS:
        return [{"preset": "echo"}, *({"preset": None} | each for each in found)]
    return found


def keeping_memory(config: Config, change: dict[str, Any]) -> dict[str, Any]:
    """A change of length, with the RLS that a search has settled on and at least the memory that it needs."""
    forgetting = getattr(config.rule, "forgetting", None)
    if change.get("rule") != "rls" or not forgetting:
        return change
    forgetting = max(forgetting, 1 - 1 / (_MEMORY_A_WEIGHT * change["taps"] * config.inputs))
    return change | {"rule": config.rule.model_dump(exclude_none=True) | {"forgetting": forgetting}}


def long_memory(config: Config, excerpt: Block) -> list[dict[str, Any]]:
    """Plain least squares, whose weights jitter least. P starts as if it had seen one sample of the weakest input."""
    powers = np.var(excerpt.x, axis=0)
    rule = {"name": "rls", "forgetting": 1 - 1 / (_LONG_MEMORY * len(excerpt.d))}
    return [rule | {"delta": regularisation(powers[powers > 0].min())}] * (
        config.size <= _FEW_WEIGHTS or config.rule.name == "rls"
    )


def short_memories(config: Config) -> list[dict[str, Any]]:
    """Rules that follow a system which moves, the slowest first."""
    fitting = [memory for memory in _MEMORIES if memory >= _MEMORY_A_WEIGHT * config.size]
    return [{"name": "rls", "forgetting": 1 - 1 / each} for each in fitting if config.size <= _FEW_WEIGHTS]


def _suits_rls(size: int, source: Source) -> bool:
    """RLS makes the most of few samples. On many, the default rule does as well for far less work."""
    return size <= _FEW_WEIGHTS or (size <= MOST_FOR_RLS and size**2 * (source.frames or np.inf) <= _QUICK_WORK)


def _is_affordable(config: Config) -> bool:
    """Not so for a long filter with a rule whose work grows with the square of its length."""
    return config.size <= MOST_FOR_RLS or config.work < config.outputs * config.size**2
