"""The voice preset on generated calls."""

import numpy as np

import momentap as mt
from tests.filters.echoes import RATE, scene
from tests.filters.signals import in_chunks


def test_chunks_and_snapshots_change_no_bit_and_y_plus_e_is_d():
    x, d, talker = scene(5, 4, delay=0.3)
    d[2 * RATE :] += talker[2 * RATE :]
    cuts = np.sort(np.random.default_rng(0).integers(len(d), size=20))
    f, twin = (mt.Filter.preset("voice", rate=RATE) for _ in range(2))
    y, e, _ = in_chunks(f, x, d, cuts, lambda f: mt.Filter.restore(f.snapshot()))
    assert np.array_equal(e, twin.process(x, d)[1])
    np.testing.assert_allclose((y + e)[f.latency :], d[: -f.latency], atol=1e-6)
