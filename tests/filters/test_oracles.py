"""The four rules of the papers, with numbers given, against other libraries and literal NumPy."""

import numpy as np
import padasip
import pytest
from numpy.testing import assert_allclose
from river import linear_model, optim

import momentap as mt
from tests.filters.signals import noise, system
from tests.filters.theory.oracles import regressors

N = 3000
short_and_long = pytest.mark.parametrize("taps", [13, 1024])


def agrees(f, x, d, e, w):
    assert_allclose(f.process(x, d)[1], e, rtol=0, atol=1e-10)
    assert_allclose(f.weights, w, rtol=0, atol=1e-10)


@short_and_long
def test_lms_is_padasips(taps):
    x, d, _ = system(N, taps, colour=0.5)
    peer = padasip.filters.FilterLMS(taps, mu=0.1 / taps, w="zeros")
    agrees(mt.Filter(taps, mt.LMS(step=0.1 / taps)), x, d, peer.run(d, regressors(x, taps))[1], peer.w)


@short_and_long
def test_nlms_is_padasips(taps):
    x, d, _ = system(N, taps, colour=0.5)
    peer = padasip.filters.FilterNLMS(taps, mu=0.7, eps=1e-3, w="zeros")
    agrees(mt.Filter(taps, mt.NLMS(step=0.7, eps=1e-3)), x, d, peer.run(d, regressors(x, taps))[1], peer.w)


def test_momentum_is_rivers():
    x, d, _ = system(N, 13, colour=0.5)
    peer, e = linear_model.LinearRegression(optim.Momentum(1e-3 / 2, 0.8), intercept_lr=0), []
    for u, target in zip(regressors(x, 13), d, strict=True):
        e.append(target - peer.predict_one(dict(enumerate(u))))
        peer.learn_one(dict(enumerate(u)), target)
    agrees(mt.Filter(13, mt.Momentum(step=1e-3, momentum=0.8)), x, d, e, [peer.weights[i] for i in range(13)])


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("settings", [{"step": 0.01}, {"step": 0.1, "offset": 50, "memory": 700}], ids=str)
def test_adaptive_momentum_is_the_papers_matrix_form(settings, dtype):
    x, d, _ = system(N, 13, colour=0.5, dtype=dtype)
    w, before, e, step = np.zeros(13, dtype), np.zeros(13, dtype), [], settings["step"]
    for t, (u, target) in enumerate(zip(regressors(x, 13), d, strict=True), 1):
        e.append(target - w @ u)
        beta = np.eye(13) - min(step, 1 / np.vdot(u, u).real) * np.outer(u.conj(), u)
        mu = step / (min(t, settings.get("memory", t)) + settings.get("offset", 0))
        w, before = w + mu * e[-1] * u.conj() + beta @ (w - before), w
    agrees(mt.Filter(13, mt.AdaptiveMomentum(**settings), dtype=dtype), x, d, e, w)


@pytest.mark.parametrize(("taps", "inputs"), [(13, 1), (1024, 1), (5, 3), (1, 3)])
def test_annealed_momentum_is_the_recursion(taps, inputs):
    rng, step = np.random.default_rng(1), 1 / (taps * inputs)
    x, d = noise(rng, (N, inputs)), noise(rng, N)
    w, m, e = np.zeros((taps, inputs)), 0.0, []
    for t, u in enumerate(np.stack([regressors(column, taps) for column in x.T], axis=2)):
        e.append(d[t] - np.sum(w * u))
        m = 0.7 * m + step / (t + 1 + 20) * e[-1] * u
        w = w + m
    rule = mt.Momentum(step=step, momentum=0.7, schedule="annealed", offset=20)
    agrees(mt.Filter(taps, rule, inputs=inputs), x, d, e, w if inputs > 1 else w[:, 0])


def test_any_two_of_step_momentum_and_c_mean_the_same():
    x, d, _ = system(N, 13)
    f = mt.Filter(13, mt.Momentum(step=1e-3, momentum=0.9))
    e = f.process(x, d)[1]
    for rule in (mt.Momentum(step=1e-3, c=0.1), mt.Momentum(momentum=0.9, c=0.1), mt.Momentum(step=1e-3)):
        agrees(mt.Filter(13, rule), x, d, e, f.weights)
