"""Given its numbers, each rule is the textbook recursion: as a peer computes it, or else as a literal loop does."""

import adafilt
import adaptfilt
import numpy as np
import padasip.filters as pa
import pydaptivefiltering as diniz
import pytest
from numpy.testing import assert_allclose
from pyroomacoustics.adaptive import BlockLMS
from river import linear_model, optim

import momentap as mt
from tests.filters.signals import errors, noise, system

TAPS, N = 11, 20_000
real_and_complex = pytest.mark.parametrize("dtype", ["float64", "complex128"])


def regressors(x, taps=TAPS):
    """A row to a sample, newest tap first."""
    return np.lib.stride_tricks.sliding_window_view(np.r_[np.zeros(taps - 1), x], taps)[:, ::-1]


def signals(dtype="float64", n=N, taps=TAPS):
    return system(n, taps, dtype=dtype, colour=0.6, noise_level=0.1)[:2]


def assert_same(rule, x, d, e, weights, tolerance=1e-10):
    f = mt.Filter(len(weights), rule, dtype=x.dtype, monitor=False)
    assert_allclose(errors(f.copy(), x, d), e, atol=tolerance, rtol=0)
    f.process(x, d)
    assert_allclose(f.weights, weights, atol=tolerance, rtol=0)


@pytest.mark.parametrize(
    ("rule", "peer", "settings"),
    [
        (mt.SignSign(step=1e-3), pa.FilterSSLMS, {"mu": 1e-3}),
        (mt.LMF(step=2e-3), pa.FilterLMF, {"mu": 2e-3}),
        (mt.GNGD(step=0.5, eps=1.0, eps_step=0.2), pa.FilterGNGD, {"mu": 0.5, "eps": 1.0, "ro": 0.2}),
        (mt.AffineProjection(order=5, step=0.3, eps=1e-3), pa.FilterAP, {"order": 5, "mu": 0.3, "ifc": 1e-3}),
        (mt.AffineProjection(order=1, step=1.2, eps=0.1), pa.FilterNLMS, {"mu": 1.2, "eps": 0.1}),
        (mt.IPNLMS(step=0.4, eps=0.1, proportion=0), pa.FilterNLMS, {"mu": 0.4, "eps": 0.1}),
        (mt.RLS(forgetting=0.9995, delta=0.01), pa.FilterRLS, {"mu": 0.9995, "eps": 0.01}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_padasip(rule, peer, settings):
    (x, d), other = signals(), peer(TAPS, w="zeros", **settings)
    e = other.run(d, regressors(x))[1]
    assert_same(rule, x, d, e, other.w, 1e-8)


@pytest.mark.parametrize(
    ("rule", "peer", "settings", "dtype"),
    [
        (mt.SignError(step=1e-3), diniz.SignError, {"step_size": 1e-3}, "float64"),
        (mt.SignData(step=4e-3), diniz.SignData, {"step_size": 2e-3}, "float64"),
        (mt.SignData(step=4e-3), diniz.SignData, {"step_size": 2e-3}, "complex128"),
        (mt.LMS(step=4e-3), diniz.LMS, {"step_size": 4e-3}, "complex128"),
        (mt.NLMS(step=0.3, eps=0.01), diniz.NLMS, {"step_size": 0.3, "gamma": 0.01}, "complex128"),
        (
            mt.AffineProjection(order=3, step=0.3, eps=0.01),
            diniz.AffineProjection,
            {"step_size": 0.3, "gamma": 0.01, "L": 2},
            "complex128",
        ),
        (mt.RLS(forgetting=0.9995, delta=0.1), diniz.RLS, {"forgetting_factor": 0.9995, "delta": 0.1}, "complex128"),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_pydaptivefiltering(rule, peer, settings, dtype):
    (x, d), other = signals(dtype), peer(filter_order=TAPS - 1, **settings)
    e = other.optimize(x, d).errors
    assert_same(rule, x, d, e, other.w.conj(), 1e-8)


@pytest.mark.parametrize(
    ("rule", "peer", "settings"),
    [
        (mt.LMS(step=0.01, leak=0.05), adaptfilt.lms, {"step": 0.01, "leak": 0.05}),
        (mt.NLMS(step=0.2, eps=0.01, leak=0.02), adaptfilt.nlms, {"step": 0.2, "eps": 0.01, "leak": 0.02}),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_leak_against_adaptfilt(rule, peer, settings):
    x, d = signals()
    _, e, weights = peer(*(np.r_[np.zeros(TAPS - 1), signal] for signal in (x, d)), TAPS, **settings)
    assert_same(rule, x, d, e, weights)


def test_nesterov_against_river():
    x, d = signals(n=5000)
    model, e = linear_model.LinearRegression(optim.NesterovMomentum(2e-3 / 2, 0.9), intercept_lr=0), []
    for u, desired in zip(regressors(x), d, strict=True):
        e.append(desired - model.predict_one(dict(enumerate(u))))
        model.learn_one(dict(enumerate(u)), desired)
    assert_same(mt.Nesterov(step=2e-3), x, d, e, [model.weights[tap] for tap in range(TAPS)])


@pytest.mark.parametrize("block", [1, 25])
def test_block_lms_against_pyroomacoustics(block):
    x, d = signals(n=5000)
    other, e = BlockLMS(TAPS, mu=2e-3, L=block), []
    for u, desired in zip(regressors(x), d, strict=True):
        e.append(desired - u @ other.w)
        other.update(u[0], desired)
    assert_same(mt.BlockLMS(step=2e-3, block=block), x, d, e, other.w)


def test_pbfdaf_against_adafilt_when_eps_outweighs_the_power():
    """Its normalisation differs from adafilt's by half a bin, and the convolutions do not."""
    x, d = signals(n=128 * 100, taps=128)
    other, e = adafilt.FastBlockLMSFilter(128, 128, stepsize=1e-3, normalized=False), []
    for xs, ds in zip(x.reshape(-1, 128), d.reshape(-1, 128), strict=True):
        e.extend(ds - other.filt(xs))
        other.adapt(xs, np.array(e[-128:]))
    assert_same(mt.PBFDAF(step=1e12, eps=1e15, block=128), x, d, e, other.w)


def huber(w, u, e, kept):
    return 0.3 * np.sign(e) * min(abs(e), 0.15) * u.conj() / (0.01 + np.vdot(u, u))


def ipnlms(w, u, e, kept):
    gains = 0.25 + 0.75 * abs(w) / abs(w).mean() if w.any() else 1
    return 0.3 * e * gains * u.conj() / (0.01 + np.vdot(u, gains * u))


def nesterov(w, u, e, kept):
    m = kept.get("m", 0 * w)
    kept["m"] = 0.8 * m + 2e-3 * (e - 0.8 * u @ m) * u.conj()
    return kept["m"]


def gngd(w, u, e, kept):
    eps, before, last = kept.get("all", (1.0, 0 * u, 0))
    eps -= 0.1 * 0.5 * (np.conj(e) * last * np.vdot(before, u)).real / (eps + np.vdot(before, before).real) ** 2
    kept["all"] = eps, u, e
    return 0.5 * e * u.conj() / (eps + np.vdot(u, u))


def block_lms(w, u, e, kept):
    block = kept.setdefault("block", [])
    block.append(e * u.conj())
    return 2e-3 * sum(kept.pop("block")) if len(block) == 7 else 0


@real_and_complex
@pytest.mark.parametrize(
    ("rule", "change"),
    [
        (mt.SignError(step=1e-3), lambda w, u, e, _: 1e-3 * np.sign(e) * u.conj()),
        (mt.SignSign(step=1e-3), lambda w, u, e, _: 1e-3 * np.sign(e) * np.sign(u).conj()),
        (mt.LMF(step=2e-3), lambda w, u, e, _: 2e-3 * abs(e) ** 2 * e * u.conj()),
        (mt.Huber(step=0.3, eps=0.01, threshold=0.15), huber),
        (mt.IPNLMS(step=0.3, eps=0.01, proportion=0.75), ipnlms),
        (mt.Nesterov(step=2e-3, momentum=0.8), nesterov),
        (mt.GNGD(step=0.5, eps=1.0), gngd),
        (mt.BlockLMS(step=2e-3, block=7), block_lms),
        (mt.SignError(step=1e-3, leak=2), lambda w, u, e, _: 1e-3 * (np.sign(e) * u.conj() - 2 * w)),
        (mt.SignData(step=1e-3, leak=2), lambda w, u, e, _: 1e-3 * (e * np.sign(u).conj() - 2 * w)),
        (mt.SignSign(step=1e-3, leak=2), lambda w, u, e, _: 1e-3 * (np.sign(e) * np.sign(u).conj() - 2 * w)),
        (
            mt.BlockLMS(step=2e-3, block=7, leak=5),
            lambda w, u, e, kept: block_lms(w, u, e, kept) - 0.01 * w * ("block" not in kept),
        ),
    ],
    ids=lambda value: value.name if hasattr(value, "name") else "",
)
def test_literal_loop(rule, change, dtype):
    x, d = signals(dtype)
    w, kept, e = np.zeros(TAPS, dtype), {}, []
    for u, desired in zip(regressors(x), d, strict=True):
        e.append(desired - u @ w)
        w = w + change(w, u, e[-1], kept)
    assert_same(rule, x, d, e, w)


@pytest.mark.parametrize(
    ("rule", "change"), [(mt.Nesterov(step=2e-3, momentum=0.8), nesterov), (mt.GNGD(step=0.5, eps=1.0), gngd)]
)
def test_long_filters_follow_the_same_recursion(rule, change):
    x, d = (0.2 * signal for signal in signals(n=3000, taps=600))
    w, kept, e = np.zeros(600), {}, []
    for u, desired in zip(regressors(x, 600), d, strict=True):
        e.append(desired - u @ w)
        w = w + change(w, u, e[-1], kept)
    assert_same(rule, x, d, e, w)


@real_and_complex
@pytest.mark.parametrize("taps", [20, 150])
def test_pbfdaf_literal_loop(dtype, taps):
    block, parts = 32, -(-taps // 32)
    x, d = signals(dtype, 32 * 400, taps)
    dft = np.exp(-1j * np.pi * np.outer(np.arange(2 * block) + 0.5, np.arange(2 * block)) / block)
    w, power, e, padded = np.zeros(taps, complex), 0, [], np.r_[np.zeros(parts * block), x]
    for at in range(0, len(x), block):
        e.extend(d[at : at + block] - regressors(x, taps)[at : at + block] @ w)
        spectra = [dft @ padded[at + (parts - 1 - part) * block :][: 2 * block] for part in range(parts)]
        power = 0.7 * power + 0.3 * np.sum(np.abs(spectra) ** 2, axis=0) / 2
        change = 0.4 * np.conj(spectra) * (dft[:, block:] @ e[-block:]) / (0.5 + power)
        w += (change @ dft.conj()[:, :block]).ravel()[:taps] / (2 * block)
    assert_same(mt.PBFDAF(step=0.4, eps=0.5, block=block, smoothing=0.7), x, d, e, w)


@real_and_complex
def test_rls_is_least_squares_after_a_million_samples(dtype):
    x, d = signals(dtype, 10**6)
    f = mt.Filter(TAPS, mt.RLS(forgetting=0.99, delta=0.01), dtype=dtype, monitor=False)
    f.process(x, d)
    roots = np.sqrt(0.99) ** np.arange(6000)[::-1]
    assert_allclose(
        f.weights, np.linalg.lstsq(regressors(x)[-6000:] * roots[:, None], d[-6000:] * roots)[0], atol=1e-11
    )


def test_rls_on_a_regressor_matrix_is_ridge_regression():
    rng = np.random.default_rng(1)
    x, d = noise(rng, (500, 5)), noise(rng, 500)
    f = mt.Filter(1, mt.RLS(forgetting=1, delta=3.0), inputs=5)
    f.process(x, d)
    assert_allclose(f.weights[0], np.linalg.solve(x.T @ x + 3 * np.eye(5), x.T @ d), atol=1e-13)
