"""The frequency response and its error bars against the true response."""

import numpy as np
import pytest
from pytest import approx
from scipy.signal import ellip, freqz, sosfilt

import momentap as mt
from momentap.monitor import Response
from tests.filters.monitor.streams import response, syllables, through

INPUTS = {
    "white": lambda rng: rng.standard_normal(120_000),
    "bursts": lambda rng: syllables(rng, 120_000),
    "half band": lambda rng: sosfilt(ellip(8, 1, 80, 0.5, output="sos"), rng.standard_normal(120_000)),
}


def learnt(kind, rule):
    rng = np.random.default_rng(0)
    x, truth, f = INPUTS[kind](rng), response(rng, 128), mt.Filter(128, rule, rate=8000)
    f.process(x, through(truth, x) + 0.03 * rng.standard_normal(len(x)))
    found = f.response()
    return found, freqz(truth, worN=found.frequencies, fs=8000)[1]


@pytest.mark.parametrize("rule", [None, mt.NLMS(step=0.1), mt.Momentum(step=4e-5)], ids=repr)
@pytest.mark.parametrize("kind", INPUTS)
def test_the_error_bars_are_honest_and_tight(kind, rule):
    found, truth = learnt(kind, rule)
    error = abs(found.values - truth)
    assert np.mean(error <= 2 * found.deviation) >= 0.8
    assert np.median(found.deviation[found.excited]) <= 4 * np.median(error[found.excited])


def test_a_band_that_x_lacks_is_unknown():
    found, truth = learnt("half band", mt.NLMS(step=0.1))
    taught, empty = found.frequencies < 1900, found.frequencies > 2400
    assert found.excited[taught].all()
    assert not found.excited[empty].any()
    inner = found.frequencies < 1500  # Near the edge, what is still unlearnt adds to the noise.
    signal = 0.9 * abs(truth[inner]) ** 2
    assert found.coherence[inner] == approx(signal / (signal + 0.03**2), abs=0.1)


@pytest.mark.parametrize("settings", [{}, {"inputs": 3}, {"dtype": "complex128"}], ids=str)
def test_it_has_the_weights_transform_and_survives_json(settings):
    f = mt.Filter(5, **settings)
    assert not f.response().excited.any()
    f.weights = np.random.default_rng(0).standard_normal(f.weights.shape)
    found = f.response()
    assert found.values == approx(np.exp(-2j * np.pi * np.outer(found.frequencies, range(5))) @ f.weights)
    assert Response.model_validate_json(found.model_dump_json()) == found
