"""A sample counter that wraps, as wireless amplifiers log it, and bridging the samples that it shows to be lost."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from momentap.tuning.source import Samples
from momentap_client.files.clock import steps_of

_NAME = re.compile(r"(?:(?:sample|packet|package|frame)[ _]?)?(?:index|idx|id|counter|number|num|seq(?:uence)?|#)")
_USUAL = 0.75  # The least share of a counter's steps that are the usual one.
_BYTE = 256  # A first column with no name counts only if it wraps at this, as a ramp seldom does.
_HISTORY, _ORDER = 512, 16  # Samples that a gap is predicted from, and the predictor's length.


class Counter(NamedTuple):
    gaps: dict[int, int]
    """The number of samples lost before each row that follows a gap."""

    @property
    def lost(self) -> int:
        return sum(self.gaps.values())


def find_counter(name: str, is_first: bool, blocks: Callable[[], Iterator[Samples]]) -> Counter | None:
    """Whether a column counts the samples, and starts again now and then."""
    named = _NAME.fullmatch(name.lower())
    if not (named or (is_first and not name)):
        return None
    opening = next(steps_of(blocks()), np.empty(0))
    if not len(opening) or (opening % 1).any():
        return None
    step = np.median(opening)
    if step < 1 or np.mean(opening == step) < _USUAL:
        # A packet's number stands in each of its rows. It is no signal, but it does not count samples either.
        return Counter({}) if named and np.mean(opening >= 0) > _USUAL and opening.min() < 0 else None
    least, most = min(block.min() for block in blocks()), max(block.max() for block in blocks())
    period = most - least + step
    if not (named or (least, period) == (0, _BYTE)) or not np.isfinite(period):
        return None
    gaps: dict[int, int] = {}
    row, wraps = 1, False
    for steps in steps_of(blocks()):
        lost = steps % period // step - 1
        # A repeated value is a doubled row, and a short step back is one out of order: neither is a gap.
        gaps |= {row + int(at): int(lost[at]) for at in np.flatnonzero((lost > 0) & (lost < _USUAL * period / step))}
        row, wraps = row + len(steps), wraps or bool((steps < -period / 2).any())
    return Counter(gaps) if wraps and sum(gaps.values()) < row else None


def bridged(blocks: Iterable[Samples], counter: Counter, size: int) -> Iterator[Samples]:
    """The rows with the lost ones put back, so that what is periodic keeps its phase."""
    rows, position, past = np.array(sorted(counter.gaps), int), 0, None
    for block in blocks:
        joined = [block[:0] if past is None else past]
        cuts = rows[(rows >= position) & (rows < position + len(block))] - position
        for start, piece in zip([None, *cuts], np.split(block, cuts), strict=True):
            if start is not None:
                recent = np.concatenate([part[-_HISTORY:] for part in joined[-_HISTORY:]])[-_HISTORY:]
                count = counter.gaps[position + start]
                joined.append(np.stack([_filling(*each, count) for each in zip(recent.T, piece[0], strict=True)], 1))
            joined.append(piece)
        whole = np.concatenate(joined)
        yield from (whole[start : start + size] for start in range(len(joined[0]), len(whole), size))
        position, past = position + len(block), whole[-_HISTORY:]


def _filling(past: Samples, following: float, count: int) -> Samples:
    """Linear prediction by Burg's method, which is stable, tilted so that it meets the sample after the gap."""
    mean = past.mean()
    forward, backward, predictor = past[1:] - mean, past[:-1] - mean, np.ones(1)
    for _ in range(min(_ORDER, len(past) // 2)):
        reflection = -2 * (forward @ backward) / (forward @ forward + backward @ backward or 1)
        predictor = np.r_[predictor, 0] + reflection * np.r_[0, predictor[::-1]]
        forward, backward = (forward + reflection * backward)[1:], (backward + reflection * forward)[:-1]
    order = len(predictor) - 1
    values = np.r_[past[len(past) - order :] - mean, np.zeros(count + 1)]
    for index in range(count + 1):
        values[order + index] = -predictor[:0:-1] @ values[index : order + index]
    predicted = values[order:] + mean
    return np.asarray(predicted + np.linspace(0, following - predicted[-1], count + 2)[1:])[:-1]
