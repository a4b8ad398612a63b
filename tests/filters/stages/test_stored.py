"""The stages' part of a snapshot."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import momentap as mt
from momentap import snapshot
from momentap.state import numbers
from tests.filters.stages.cases import BEFORE, CASES, STORED, STRIDE, feed, started

LATER = slice(BEFORE, None)


@pytest.mark.parametrize("name", CASES)
def test_format_1_carries_on_as_the_release_did(name):
    with np.load(STORED) as stored:
        f, expected = mt.Filter.restore(stored[name].tobytes()), stored[f"{name} e"]
    # Drift is measured in single precision, whose rounding differs between processors.
    assert_allclose(feed(f, name, LATER)[::STRIDE], expected, rtol=0, atol=1e-4 if name == "drift" else 1e-9)


def test_the_stored_delay_line_may_have_another_length():
    f = started("jump")
    found = snapshot.unpack(f.snapshot())
    longer = found.state | {"alignment.x": np.pad(found.state["alignment.x"], ((100, 0), (0, 0)))}
    twin = mt.Filter.restore(snapshot.pack(found.config, found.position, longer))
    assert_array_equal(feed(twin, "jump", LATER), feed(f, "jump", LATER))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["center with latency", "drift", "hum", "enhance"])
def test_a_state_that_was_accepted_is_accepted_again_later(name):
    found, rng, accepted = snapshot.unpack(started(name).snapshot()), np.random.default_rng(0), 0
    keys = [key for key, array in found.state.items() if array.size and not key[0].isdigit()]
    for _ in range(120):
        state = {key: array.copy() for key, array in found.state.items()}
        fields = [field for key in keys for field in numbers(state[key])]
        for field in (fields[index] for index in rng.integers(len(fields), size=2)):
            huge = [1e30, 1e50, 1e300, 1.0005] if field.dtype.kind in "fc" else [2**63 - 1]
            field.flat[rng.integers(field.size)] = [0, 1, 100, *huge][rng.integers(3 + len(huge))] * rng.choice([1, -1])
        try:
            f = mt.Filter.restore(snapshot.pack(found.config, found.position, state))
            assert np.isfinite(feed(f, name, slice(BEFORE, BEFORE + 4500))).all()
        except mt.MomentapError:
            continue
        mt.Filter.restore(f.snapshot())
        accepted += 1
    assert accepted > 10
