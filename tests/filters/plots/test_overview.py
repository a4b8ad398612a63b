import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from momentap.plots.overview import POINTS, Overview


@settings(max_examples=30)
@given(st.lists(st.integers(1, 9000), min_size=1, max_size=8))
def test_any_chunking_gives_the_envelope_and_power_of_the_whole(sizes):
    signal, overview = np.random.default_rng(0).standard_normal(sum(sizes)), Overview(1)
    for chunk in np.split(signal, np.cumsum(sizes)[:-1]):
        overview.add(chunk)
    stretches = np.split(signal, overview.starts[1:])
    assert len(stretches) <= 2 * POINTS
    np.testing.assert_array_equal(overview.envelope(0), [[s.min() for s in stretches], [s.max() for s in stretches]])
    np.testing.assert_allclose(overview.power(0, len(stretches))[1], [np.mean(s**2) for s in stretches])
