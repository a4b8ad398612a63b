"""`Filter.plot`, by what its axes hold."""

import io

import numpy as np
import pytest
from scipy.signal import ellip, sosfilt

import momentap as mt


def test_a_band_that_x_lacks_is_drawn_as_unknown():
    rng = np.random.default_rng(0)
    x, f = (
        sosfilt(ellip(8, 1, 80, 0.5, output="sos"), rng.standard_normal(50_000)),
        mt.Filter(64, mt.NLMS(step=0.2, eps=1.0)),
    )
    f.process(x, 0.5 * np.pad(x, (20, 0))[:-20] + 0.01 * rng.standard_normal(len(x)))
    axes = f.plot().axes[3]
    assert "unknown" in axes.get_legend_handles_labels()[1]
    frequencies, gain = axes.lines[-1].get_data()
    assert gain[frequencies < 0.23] == pytest.approx(-6, abs=0.3)
    assert np.isnan(gain[frequencies > 0.32]).all()


@pytest.mark.parametrize("settings", [{}, {"inputs": 2, "dtype": "complex64"}], ids=str)
def test_a_new_filter_can_be_drawn(settings):
    image = io.BytesIO()
    mt.Filter(4, **settings).plot().savefig(image, dpi=30)
    assert image.getvalue().startswith(b"\x89PNG")
