"""A design is judged by running the filter that it recommends."""

import json
import shlex

import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

import momentap as mt
from momentap.tuning import excerpts
from momentap_client.cli import main
from tests.filters.signals import db, errors, noise, speech_like, system
from tests.support import DATA, needs_data


@pytest.fixture
def save(tmp_path):
    def files(x, d):
        np.save(tmp_path / "x.npy", x)
        np.save(tmp_path / "d.npy", d)
        return [tmp_path / "x.npy", tmp_path / "d.npy"]

    return files


@pytest.fixture
def design(capsys):
    def answer(*arguments):
        assert main(["design", *map(str, arguments), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return answer


def reduction(setup, x, d):
    """In the second half."""
    e = errors(mt.Filter(**setup["config"], monitor=False), np.roll(x, setup["shift"], axis=0), d)
    half = slice(len(d) // 2, len(d) - abs(setup["shift"]))
    return db(d[half] - d[half].mean(), e[half])


@pytest.mark.parametrize(("colour", "noise_colour", "goal"), [(0, 0, 0.01), (0, 0, 0.1), (0.8, 0.8, 0.02)])
def test_the_filter_meets_the_goal_in_the_time_predicted(save, design, colour, noise_colour, goal):
    x, clean, _ = system(300_000, 24, colour=colour, noise_level=0)
    v = lfilter([0.01], [1, -noise_colour], noise(np.random.default_rng(1), len(x)))
    found = design(*save(x, clean + v), "--misadjustment", goal)
    y, _ = mt.Filter(found["taps"], mt.Momentum(step=found["step"], momentum=found["momentum"]), monitor=False).process(
        x, clean + v
    )
    excess, time = (y - clean) ** 2 / v.var(), int(found["predicted"]["convergence_time"])
    assert found["taps"] == 24
    assert excess[150_000:].mean() == pytest.approx(goal, rel=0.15)
    assert found["measured"]["misadjustment"] == pytest.approx(goal, rel=0.15)
    assert excess[time // 2 : time].mean() > 0.26 > excess[time : 2 * time].mean() - goal
    assert (found["notes"], found["alternative"]) == ([], None)


def test_the_run_overrules_the_theory(save, design):
    """Fast modes feel noise from other bands, which the theory leaves out."""
    x, clean, _ = system(100_000, 128, colour=0.9, noise_level=0)
    v = lfilter([0.01], [1, 0.8], noise(np.random.default_rng(1), len(x)))
    found = design(*save(x, clean + v), "--misadjustment", 0.1)
    y, _ = mt.Filter(**found["config"], monitor=False).process(x, clean + v)
    assert np.mean((y - clean)[50_000:] ** 2) / v.var() < 0.125
    assert "a smaller one" in found["notes"][0]


def test_only_the_step_depends_on_the_level(save, design):
    x, d, _ = system(20_000, 16)
    plain, loud = design(*save(x, d)), design(*save((1000 * x).astype(np.int16), 1e-6 * d))
    assert loud["step"] == pytest.approx(plain["step"] / 1e6, rel=0.05)
    assert (loud["taps"], loud["momentum"]) == (plain["taps"], plain["momentum"])


def test_several_complex_inputs(save, design):
    (x, d, _), (other, more, _) = (system(20_000, 6, seed=seed, dtype="complex128") for seed in (0, 1))
    x, d = np.stack([x, other], axis=1), d + more
    found = design(*save(x, d))
    assert found["taps"] == 6
    assert reduction(found, x, d) == pytest.approx(found["predicted"]["reduction_db"], abs=0.3)


def test_a_perfect_fit_is_no_trouble(save, design):
    x, d, _ = system(20_000, 8, noise_level=0)
    assert reduction(design(*save(x, d)), x, d) > 100


def test_loud_noise_calls_for_a_small_misadjustment(save, design):
    x, d, _ = system(100_000, 8, noise_level=6)
    assert reduction(design(*save(x, d)), x, d) > 0.07


def test_a_tone_gets_taps_enough_to_be_learnt_soon(save, design):
    phase = 0.02 * np.arange(20_000)
    x, d = np.sin(phase), np.sin(phase + 1) + 0.1 * noise(np.random.default_rng(0), len(phase))
    found = design(*save(x, d))
    assert found["predicted"]["convergence_time"] < 2000
    assert reduction(found, x, d) > 16


@pytest.mark.parametrize("lag", [-200, 300, 5000])
def test_the_printed_command_copes_with_a_delay(tmp_path, capsys, lag):
    x, d, _ = system(100_000, 20)
    path, d = tmp_path / "a room.wav", np.roll(d, lag)
    soundfile.write(path, np.stack([d, x], axis=1) / 8, 16_000, "FLOAT")
    assert main(["design", str(path), "--x", "2", "--d", "1"]) == 0
    (command,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("momentap run"))
    assert main([*shlex.split(command)[1:], "-o", str(tmp_path / "e.npy")]) == 0
    assert db(d[50_000:-500] / 8, np.load(tmp_path / "e.npy")[50_000:-500]) > 39


@pytest.mark.parametrize(("x_offset", "d_offset"), [(5, 100), (0, 0.1)])
def test_offsets_are_removed(save, design, x_offset, d_offset):
    x, d, _ = system(40_000, 12)
    found = design(*save(x + x_offset, d + d_offset))
    assert found["taps"] == 12
    assert reduction(found, x + x_offset, d + d_offset) > 38


def test_the_step_survives_a_loud_moment_outside_the_excerpt(save, design, monkeypatch):
    monkeypatch.setattr(excerpts, "FRAMES", 1 << 17)
    x, _, h = system(400_000, 16)
    x[:140_000] *= 2
    x[300_000:300_200] *= 20
    d = lfilter(h, 1, x) + 0.01 * noise(np.random.default_rng(1), len(x))
    found = design(*save(x, d))
    assert found["samples"] < 200_000
    assert reduction(found, x, d) > 38


def test_speech_gets_a_safe_step_and_word_of_a_better_filter(save, design, tmp_path):
    rng = np.random.default_rng(0)
    x, h = speech_like(rng, 40_000), system(10, 32)[2]
    d = lfilter(h, 1, x) + 1e-4 * noise(rng, len(x))
    found = design(*save(x, d), "--plot", tmp_path / "design.svg")
    assert found["step"] * np.convolve(x**2, np.ones(found["taps"])).max() < 1.01
    assert reduction(found, x, d) == pytest.approx(found["measured"]["reduction_db"], abs=2)
    assert reduction(found["alternative"], x, d) > reduction(found, x, d) + 3
    assert "Speed against accuracy" in (tmp_path / "design.svg").read_text("utf-8")


def test_given_taps_are_kept_with_a_word_if_too_few(save, design):
    found = design(*save(*system(20_000, 32)[:2]), "--taps", 8)
    assert found["taps"] == 8
    assert "calls for 32 taps" in found["notes"][0]


@pytest.mark.parametrize(
    ("change", "flags", "cause"),
    [
        (lambda x, d: (x, d[::-1]), [], "explains next to nothing"),
        (lambda x, d: (0 * x, d), [], "x never changes"),
        (lambda x, d: (x, 0 * d + 1), [], "d never changes"),
        (lambda x, d: (x[:5], d[:5]), [], "too few"),
        (lambda x, d: (1e200 * x, d), [], "x peaks at"),
        (lambda x, d: (x, d), ["--taps", "0"], "at least 1"),
        (lambda x, d: (x, d), ["--taps", "2000"], "only 500 taps"),
        (lambda x, d: (x, d), ["--taps", "99999999"], "up to 16,384"),
        (lambda x, d: (x, d), ["--misadjustment", "5"], "0.05 means 5%"),
        (lambda x, d: (x, d), ["--plot", "design.txt"], "must end in"),
    ],
)
def test_what_cannot_be_designed_is_named(save, capsys, change, flags, cause):
    files = save(*change(*system(4000, 8)[:2]))
    assert main(["design", *map(str, files), *flags]) == 1
    assert cause in capsys.readouterr().err


@needs_data
@pytest.mark.parametrize(("name", "x", "d", "least"), [("exchanger", 2, 3, 6), ("silverbox", 1, 2, 18)])
def test_real_tables(design, name, x, d, least):
    path = DATA / "tables" / f"{name}.csv"
    found = design(path, "--x", x, "--d", d)
    reached = reduction(found, *np.loadtxt(path, delimiter=",", skiprows=1, usecols=(x - 1, d - 1), unpack=True))
    assert reached == pytest.approx(found["measured"]["reduction_db"], abs=0.5)
    assert reached > least


@needs_data
def test_a_real_room_behind_a_second_of_delay(design):
    files = [DATA / "echo" / f"st_room_carpet_{end}.wav" for end in ("far", "mic")]
    found = design(*files)
    reached = reduction(found, *(soundfile.read(path)[0] for path in files))
    assert reached == pytest.approx(found["predicted"]["reduction_db"], abs=1)
    assert reached > 25
