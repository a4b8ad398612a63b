"""Ctrl-C at any point of a call leaves the filter as it was."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import momentap as mt
from tests.filters.signals import system


def interrupted(call, lines):
    """Raise KeyboardInterrupt, as a signal would, before the given line of Python that the call runs."""

    def trace(frame, event, argument):
        nonlocal lines
        lines -= event == "line"
        if lines < 0:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


@pytest.mark.parametrize(
    "settings",
    [{"taps": 13}, {"taps": 13, "rule": "rls"}, {"taps": 13, "outputs": 2}, {"preset": "echo", "rate": 8000}],
    ids=str,
)
def test_an_interrupted_call_can_be_repeated(settings):
    x, d, _ = system(12_000, 13)
    d = np.c_[d, -d] if "outputs" in settings else d
    f = mt.Filter(**settings)
    f.process(x[:5000], d[:5000])
    twin, lines = f.copy(), 0
    for g in (f, twin):
        g.process(x[5000:5100], d[5000:5100], adapt=False)
        g.process(x[5100:6000], d[5100:6000])
    before = twin.snapshot()
    while interrupted(lambda: f.process(x[6000:10_000], d[6000:10_000]), lines):
        assert f.snapshot() == before
        lines += 1 + lines // 10
    assert lines > 20
    twin.process(x[6000:10_000], d[6000:10_000])
    assert_array_equal(f.process(x[10_000:], d[10_000:]), twin.process(x[10_000:], d[10_000:]))


def test_undoing_a_call_keeps_the_calls_and_changes_before_it():
    x, d, _ = system(30_000, 13)
    rng, f, twin, at = np.random.default_rng(0), *(mt.Filter(13, mt.LMS(step=0.01)) for _ in range(2)), 0
    while at < len(x):
        piece, step = slice(at, at := at + int(2 ** rng.uniform(0, 11))), rng.uniform(0.001, 0.01)
        for g in (f, twin):
            given = x[piece].copy()
            g.process(given, d[piece], adapt=step > 0.002)
            given[:] = 0
            g.process(1.0, 0.5)
            if step > 0.009:
                g.retune(step=step)
            elif step > 0.008:
                g.weights = g.weights / 2
        if rng.random() < 0.3:
            with pytest.raises(mt.DivergenceError):
                f.process(1e3 * x[:500], d[:500])
    assert_array_equal(f.process(x, d), twin.process(x, d))
