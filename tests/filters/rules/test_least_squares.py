"""The rule of the identify preset, against batch least squares and known responses."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import chirp, fftconvolve, lfilter

import momentap as mt
from tests.filters.signals import db, noise, response, speech_like, system

FIRST_MOMENT = pytest.mark.xfail(
    strict=True, reason="The running means are unsettled at first, and a fast sweep's lowest band is lost with them."
)


def batch(x, d, taps):
    rows = sliding_window_view(x, taps, axis=0)[..., ::-1].reshape(len(x) - taps + 1, -1)
    return np.linalg.lstsq(rows, d[taps - 1 :])[0].reshape(-1, taps).T.squeeze()


@pytest.mark.parametrize(("taps", "dtype"), [(3, "float64"), (100, "float64"), (20, "complex128")])
def test_is_least_squares_on_a_system_that_was_already_running(taps, dtype):
    x, d, h = (each[200:] if len(each) > taps else each for each in system(4296, taps, colour=0.95, dtype=dtype))
    f = mt.Filter(taps, "least_squares", dtype=dtype, monitor=False)
    f.process(x, d)
    best = batch(x, d, taps)
    assert db(best - h, f.weights - best) > 3  # The last eighth of the record may await its solve.


def test_inputs_that_are_nearly_the_same():
    rng = np.random.default_rng(0)
    x, h = speech_like(rng, 8192)[:, None] + 0.02 * noise(rng, (8192, 2)), noise(rng, (12, 2))
    d = sum(lfilter(h[:, i], 1, x[:, i]) for i in range(2)) + 0.01 * noise(rng, len(x))
    f = mt.Filter(12, "least_squares", inputs=2, monitor=False)
    f.process(x, d)
    best = batch(x, d, 12)
    assert db(best - h, f.weights - best) > 3


@pytest.mark.parametrize("law", [pytest.param("linear", marks=FIRST_MOMENT), "logarithmic"])
@pytest.mark.parametrize("distortion", [0, 0.05])
def test_identify_measures_a_room_with_one_sweep(law, distortion):
    rng = np.random.default_rng(1)
    x = np.r_[0.5 * chirp(np.arange(48_000) / 16_000, 20, 3, 7900, law, phi=-90), np.zeros(3000)]
    h = response(rng, 700)
    d = fftconvolve(x + distortion * x**2, h)[: len(x)] + 1e-4 * noise(rng, len(x))
    f = mt.Filter.preset("identify", taps=700, monitor=False)
    e = f.process(x, d)[1]
    truth, error = (np.fft.rfft(w, 1600)[10:700] for w in (h, f.weights - h))
    assert db(truth, error) > (45 if distortion else 60)
    assert db(d, e) > 0


def test_identify_fits_a_slow_plant_from_a_short_record():
    rng = np.random.default_rng(2)
    u = 3 + lfilter([0.01], np.poly([0.9, 0.9]), noise(rng, 4000))
    y = lfilter([0.03], [1, -0.97], u) + 0.02 * noise(rng, len(u))
    (x, test), (d, truth) = ((each[500:1524], each[2000:]) for each in (u, y))
    f = mt.Filter.preset("identify", taps=128, monitor=False)
    f.process(x, d)
    ours, best = (
        np.std((truth - lfilter(w, 1, test))[200:]) for w in (f.weights, batch(x - x.mean(), d - d.mean(), 128))
    )
    assert ours < best + 0.03 * truth.std()
