"""What must hold for every rule, as checks that the author of a new one can run.

>>> import momentap as mt
>>> mt.checks.check_rule(mt.LMS(step=0.01), dtypes=["float64"])

Each check takes a `Case` and raises AssertionError. For pytest, parametrize a test with `CHECKS`.
"""

import pickle
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from momentap.config import Config, Dtype
from momentap.errors import InputError
from momentap.filter import Filter
from momentap.rules.base import Rule

DTYPES: tuple[str, ...] = get_args(Dtype)
#: An odd length, and more samples than the sample buffer holds.
_TAPS, _SAMPLES = 13, 9000
#: Cuts at the start, past a hop, at the end of the buffer, and at no such place. One call is empty.
_CUTS = (0, 1, 2, 2, 33, 777, 1500, 4099, 6001, 8192, 8888)
#: The noise is 40 dB below d.
_NOISE = 0.01


@dataclass(frozen=True)
class Case:
    """A rule in one dtype, with coloured x of unit power and a d that 13 taps explain."""

    rule: Rule
    dtype: str = "float64"

    def filter(self, **settings: Any) -> Filter:
        return Filter(_TAPS, self.rule, dtype=self.dtype, **settings)

    def noise(self, seed: int, count: int) -> np.ndarray:
        real, imag = np.random.default_rng(seed).standard_normal((2, count))
        return np.asarray((real + 1j * imag) / np.sqrt(2) if self.dtype.startswith("complex") else real)

    @cached_property
    def response(self) -> np.ndarray:
        return np.asarray(self.noise(0, _TAPS) * np.exp(-np.arange(_TAPS) / 4) / 2)

    @cached_property
    def signals(self) -> tuple[np.ndarray, np.ndarray]:
        x = _through([0.9, 0.4, 0.2], self.noise(1, _SAMPLES))
        return x, _through(self.response, x) + _NOISE * self.noise(2, _SAMPLES)


def _through(response: Any, x: np.ndarray) -> np.ndarray:
    return np.convolve(x, response)[: len(x)]


def _equals_one_call(case: Case, between: Callable[[Filter], Filter]) -> None:
    whole, f, pieces = case.filter(), case.filter(), []
    expected = whole.process(*case.signals)
    for x, d in zip(*(np.split(signal, _CUTS) for signal in case.signals), strict=True):
        pieces.append(f.process(x, d))
        f = between(f)
    assert_array_equal(np.hstack(pieces), expected)
    assert_array_equal(f.weights, whole.weights)
    assert_array_equal([array.dtype.name for array in (*expected, f.weights)], case.dtype)
    _require((f.position, f.config, f.report()) == (_SAMPLES, whole.config, whole.report()), "the reports differ")


def _require(condition: object, failure: str) -> None:
    if not condition:
        raise AssertionError(failure)


def any_chunking_gives_the_same_bits(case: Case) -> None:
    _equals_one_call(case, lambda f: f)


def single_samples_equal_one_call(case: Case) -> None:
    f, (x, d) = case.filter(), (signal[:150] for signal in case.signals)
    assert_array_equal(np.transpose([f.process(*pair) for pair in zip(x, d, strict=True)]), case.filter().process(x, d))


def restore_continues_exactly(case: Case) -> None:
    _equals_one_call(case, lambda f: Filter.restore(f.snapshot()))


def reset_equals_new_and_copies_are_independent(case: Case) -> None:
    f = case.filter()
    expected = f.process(*case.signals)
    learnt, copies = f.weights, [f.copy(), pickle.loads(pickle.dumps(f))]
    f.reset()
    _require(f.snapshot() == case.filter().snapshot(), "a filter that was reset differs from a new one")
    assert_array_equal(f.process(*case.signals), expected)
    f.reset()
    assert_array_equal([copy.weights for copy in copies], [learnt, learnt])


def held_weights_are_the_impulse_response(case: Case) -> None:
    (x, d), f, held = case.signals, case.filter(), 4096
    f.process(x[:held], d[:held])
    weights, given = f.weights, slice(held, _SAMPLES - f.latency)
    y, e = f.process(x[held:], d[held:], adapt=False)
    _require(weights.any(), "nothing was learnt")
    assert_array_equal(f.weights, weights)
    assert_allclose(y[f.latency :], _through(weights, x)[given], atol=1e-4)
    assert_allclose((y + e)[f.latency :], d[given], atol=1e-5)


def assigned_weights_take_effect(case: Case) -> None:
    (x, d), f = case.signals, case.filter()
    f.weights = weights = case.noise(3, _TAPS)
    assert_allclose(f.weights, weights, atol=1e-5)
    y, _ = f.process(x, d, adapt=False)
    assert_allclose(y[f.latency :], _through(weights, x)[: _SAMPLES - f.latency], atol=1e-4)


def a_bad_sample_is_named_and_changes_nothing(case: Case) -> None:
    (x, d), f = case.signals, case.filter()
    f.process(x[:777], d[:777])
    before, twin = f.snapshot(), f.copy()
    for length, index in ((100, 41), (_SAMPLES, _SAMPLES - 1)):
        with np.testing.assert_raises_regex(InputError, rf"x\[{index}\] is NaN"):
            f.process(np.where(np.arange(length) == index, np.nan, x[:length]), d[:length])
        _require(f.snapshot() == before, "the refused call changed the filter")
    assert_array_equal(f.process(x[:300], d[:300]), twin.process(x[:300], d[:300]))


def silence_leaves_the_filter_usable(case: Case) -> None:
    (x, d), f = case.signals, case.filter()
    for level in (0, 1, 0, 1):
        _require(np.isfinite(f.process(level * x[:1000], level * d[:1000])).all(), "an output is not finite")


def the_weights_approach_the_response(case: Case) -> None:
    f = case.filter()
    f.process(*case.signals)
    _require(
        np.linalg.norm(f.weights - case.response) < np.linalg.norm(case.response) / 2, "they are less than half way"
    )


def the_configuration_survives_json(case: Case) -> None:
    config = case.filter().config
    _require(Config.model_validate_json(config.model_dump_json()) == config, "it came back changed")


CHECKS: tuple[Callable[[Case], None], ...] = (
    the_configuration_survives_json,
    the_weights_approach_the_response,
    silence_leaves_the_filter_usable,
    any_chunking_gives_the_same_bits,
    single_samples_equal_one_call,
    restore_continues_exactly,
    reset_equals_new_and_copies_are_independent,
    held_weights_are_the_impulse_response,
    assigned_weights_take_effect,
    a_bad_sample_is_named_and_changes_nothing,
)


def check_rule(rule: Rule, dtypes: Iterable[str] = DTYPES) -> None:
    """Run every check, and raise AssertionError for the first that fails. The rule's step should suit unit power."""
    for dtype in dtypes:
        for check in CHECKS:
            try:
                check(Case(rule, dtype))
            except Exception as error:
                raise AssertionError(f"{rule!r} fails {check.__name__} in {dtype}: {error}") from error
