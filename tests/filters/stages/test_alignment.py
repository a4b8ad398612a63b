"""Alignment on delays and drifts that are known. The drift is made by soxr, not by the product's resampler."""

import re

import numpy as np
import pytest
import soxr
from scipy.signal import fftconvolve, lfilter

import momentap as mt
from momentap.stages.alignment.delay import estimate_delay, extent
from tests.filters.signals import db, in_chunks, noise, response, speech_like

RATE = 8000


def path(seconds, delay, ppm=0, seed=0):
    rng = np.random.default_rng(seed)
    x = soxr.resample(noise(rng, int(0.8 * RATE) * (seconds + 1)), 0.8, 1)
    h = response(rng, 60)
    d = soxr.resample(np.pad(lfilter(h, 1, x), (delay, 0)), 1, 1 + 1e-6 * ppm, "VHQ")[: seconds * RATE]
    return x[: len(d)], d + 0.003 * noise(rng, len(d)), h


def aligned():
    return mt.Filter(256, align=True, rate=RATE)


@pytest.mark.parametrize("delay", [0, 100, 3000, 2 * RATE - 10])
def test_a_delay_is_found_and_the_whole_response_kept(delay):
    x, d, h = path(8, delay)
    f = aligned()
    e = f.process(x, d)[1]
    start = delay - round(f.report().delay)
    assert db(d[-RATE:], e[-RATE:]) > 40
    assert 0 <= start <= 256 - len(h)
    # x fills only 80% of the band. Above that no filter can learn the response, so the weights are compared below.
    true = np.pad(h, (start, 256 - len(h) - start))
    wanted, error = (np.fft.rfft(taps, 1024)[: round(0.7 * 512)] for taps in (true, f.weights - true))
    assert db(wanted, error) > 40
    assert f.report().drift_ppm == 0


@pytest.mark.parametrize("jump", [-700, 5, 4000])
def test_a_jump_is_followed(jump):
    x, before, _ = path(12, 1000)
    d = np.where(np.arange(len(x)) < 8 * RATE, before, path(12, 1000 + jump)[1])
    e = aligned().process(x, d)[1]
    assert db(d[10 * RATE :], e[10 * RATE :]) > 35


@pytest.mark.parametrize("ppm", [-500, 20, 126, 500])
def test_drift_is_measured_and_taken_out(ppm):
    x, d, _ = path(15, 500, ppm)
    f = aligned()
    e = f.process(x, d)[1]
    assert f.report().drift_ppm == pytest.approx(ppm, abs=2)
    assert db(d[-3 * RATE :], e[-3 * RATE :]) > 30


@pytest.mark.parametrize("ppm", [-60, 20, 200, 500])
def test_without_alignment_the_advice_names_the_drift(ppm):
    x, d, _ = path(15, 80, ppm)
    f = mt.Filter(256, rate=RATE)
    f.process(x, d)
    named = re.search(r"drift apart by about (\d+) ppm", " ".join(f.report().advice))
    assert int(named[1]) == pytest.approx(abs(ppm), abs=6)


def test_a_reverberant_room_is_found_under_drift():
    rng = np.random.default_rng(0)
    x = speech_like(rng, 20 * 16_000)
    d = soxr.resample(np.pad(fftconvolve(x, response(rng, 2000)), (9000, 0)), 1, 1.00045, "VHQ")[: len(x)]
    f = mt.Filter.preset("echo", rate=16_000)
    e = f.process(x, d)[1]
    assert f.report().drift_ppm == pytest.approx(450, abs=3)
    assert db(d[-80_000:], e[-80_000:]) > 20


def test_unrelated_signals_move_nothing():
    x, d = path(10, 0)[0], path(10, 0, seed=1)[1]
    f = aligned()
    f.process(x, d)
    assert (f.report().delay, f.report().drift_ppm) == (0, 0)
    assert estimate_delay(x, d, RATE) is None


def test_chunks_and_snapshots_change_no_bit():
    x, d, _ = path(8, 3000, 300)
    cuts = np.sort(np.random.default_rng(0).integers(len(d), size=30))
    _, e, _ = in_chunks(aligned(), x, d, cuts, lambda f: mt.Filter.restore(f.snapshot()))
    assert np.array_equal(e, aligned().process(x, d)[1])


def test_a_late_reference_is_found_in_recordings():
    x = path(8, 0)[0]
    found = estimate_delay(x, np.roll(x, -321), RATE)
    assert (found.peak, found.late) == (-321, True)


@pytest.mark.parametrize(("ahead", "height", "counts"), [(900, 100, False), (900, 400, True), (100, 100, True)])
def test_a_response_starts_long_before_its_peak_only_at_a_strong_arrival(ahead, height, counts):
    score = np.zeros(4000)
    score[2000], score[2000 - ahead] = 1000, height
    assert extent(score, 2000, 25, 1024) == (2000 - ahead * counts, 2000)
