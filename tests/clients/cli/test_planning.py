"""What `momentap run` settles by itself."""

import numpy as np
import pytest
import soundfile
import soxr
from scipy.signal import lfilter

from momentap.tuning import excerpts
from tests.clients.rooms import ROOM, misalignment
from tests.filters.signals import db, speech_like, system
from tests.filters.tuning.scenes import hum
from tests.support import DATA, needs_data

RATE = 8000
SPEECH = 0.1 * speech_like(np.random.default_rng(0), 8 * RATE)
WHITE, NOISE = 0.1 * np.random.default_rng(1).standard_normal((2, 8 * RATE))


def echo(x, delay):
    """x through the room, `delay` samples later, or earlier."""
    moved = np.pad(lfilter(ROOM, 1, x), abs(delay))[abs(delay) - delay :][: len(x)]
    return moved + 1e-3 * np.resize(NOISE, len(x))


def record(x, d, name="both.wav"):
    soundfile.write(name, np.c_[x, d], RATE, "DOUBLE")
    return d


def late_reduction(d, tail=0):
    part = slice(len(d) // 2, len(d) - tail)
    return db(d[part], np.load("e.npy")[part])


@pytest.mark.parametrize("flags", ["", "--taps 512", "--preset echo"])
@pytest.mark.parametrize("lateness", [100, 12_000])
def test_a_late_reference_is_mended_and_named(momentap, flags, lateness):
    d = record(SPEECH, echo(SPEECH, -lateness))
    report = momentap(f"run both.wav {flags} -o e.npy --json").report
    assert len(np.load("e.npy")) == report["position"] == len(d)
    assert late_reduction(d, lateness + 200) > 20
    assert "reference is late" in report["advice"][-1]
    assert report["delay"] == pytest.approx(-lateness, abs=200)


def test_where_a_late_reference_runs_out_the_weights_are_spared(momentap):
    record(WHITE, echo(np.r_[WHITE, NOISE], -3000)[: len(WHITE)])
    report = momentap("run both.wav --taps 512 --save-response w.npy --json").report
    assert misalignment(np.load("w.npy"), ROOM)[0] < -50
    assert report["reduction_db"] > 40


def test_a_saved_filter_gets_the_shift_that_it_learnt_with(momentap):
    record(WHITE, echo(WHITE, -3000))
    momentap("run both.wav --taps 512 --save-state state")
    d = record(SPEECH, echo(SPEECH, -3000))
    momentap("run both.wav --load-state state --hold -o e.npy")
    assert late_reduction(d, 3200) > 35


@pytest.mark.parametrize("flags", ["--step 0.5", "--no-align", "--shift 0"])
def test_the_timing_is_left_alone_on_request(momentap, flags):
    d = record(WHITE, echo(WHITE, -3000))
    momentap(f"run both.wav --taps 512 {flags} -o e.npy")
    assert late_reduction(d) < 1


def test_a_long_delay_is_found_even_after_a_silent_opening(momentap, monkeypatch):
    monkeypatch.setattr(excerpts, "_SECONDS", 8)
    x = np.r_[np.zeros(9 * RATE), WHITE, NOISE[::-1]]
    d = record(x, echo(x, 9000))
    report = momentap("run both.wav --taps 512 -o e.npy --json").report
    assert report["delay"] == pytest.approx(9000, abs=200)
    assert late_reduction(d) > 40


def test_drift_that_would_make_the_reference_late_is_allowed_for(momentap):
    x = soxr.resample(0.1 * np.random.default_rng(2).standard_normal(60 * RATE), 2, 3)
    d = soxr.resample(echo(x, 150), 1, 1 - 400e-6)
    record(x[: len(d)], d)
    momentap("run both.wav --taps 512 -o e.npy")
    last = slice(-5 * RATE, -RATE)
    assert db(d[last], np.load("e.npy")[last]) > 20


@pytest.mark.parametrize(("taps", "delay"), [(3, 0), (100, 0), (6, 700), (6, -9)])
def test_a_table_needs_no_settings(momentap, taps, delay):
    x, d, _ = system(5000, taps, colour=0.8)
    d = np.roll(d, delay)
    np.savetxt("rig.csv", np.c_[x + 5, d - 100], delimiter=",")
    momentap("run rig.csv -o e.npy")
    assert late_reduction(d, 50) > 30


@needs_data
def test_a_real_sensor_with_an_offset_needs_no_hand_work(momentap):
    path = DATA / "tables" / "exchanger.csv"
    momentap(f"run {path} -o e.npy")
    table = np.loadtxt(path, delimiter=",", skiprows=1)[:, 1:]
    table -= table.mean(axis=0)
    as_it_came = late_reduction(table[:, 1])
    np.save("centred.npy", table)
    momentap("run centred.npy -o e.npy")
    assert as_it_came > late_reduction(table[:, 1]) - 1


@needs_data
@pytest.mark.parametrize(("clip", "flags", "least"), [("st_ms_IA1B", "--taps 4096", 15), ("st_room_carpet", "", 20)])
def test_real_echo_is_cancelled_through_the_service(momentap, cli_server, clip, flags, least):
    far, mic = (DATA / "echo" / f"{clip}_{side}.wav" for side in ("far", "mic"))
    momentap(f"run {far} {mic} {flags} -o e.npy --server {cli_server.url}")
    assert late_reduction(soundfile.read(mic)[0][: len(np.load("e.npy"))]) > least


@pytest.mark.parametrize(("x_gap", "d_gap"), [(0, 3), (6, 0), (25, 0)])
def test_files_that_start_seconds_apart_are_lined_up(momentap, x_gap, d_gap):
    x, d = (np.r_[1e-3 * np.resize(NOISE, gap * RATE), s] for gap, s in ((x_gap, SPEECH), (d_gap, echo(SPEECH, 50))))
    soundfile.write("x.wav", x, RATE, "DOUBLE")
    soundfile.write("d.wav", d, RATE, "DOUBLE")
    report = momentap("run x.wav d.wav -o e.npy --json").report
    assert len(np.load("e.npy")) == len(d)
    assert late_reduction(d) > 20
    assert report["delay"] == pytest.approx((d_gap - x_gap) * RATE, abs=200)


def test_a_reference_that_ends_early_spoils_neither_the_reply_nor_the_response(momentap):
    d = np.r_[echo(np.r_[WHITE, NOISE], 0)[: len(WHITE) + 500], SPEECH]
    soundfile.write("x.wav", WHITE, RATE, "DOUBLE")
    soundfile.write("d.wav", d, RATE, "DOUBLE")
    out = momentap("run x.wav d.wav -o e.npy --save-response w.npy").out
    np.testing.assert_allclose(np.load("e.npy")[-7 * RATE :], SPEECH[-7 * RATE :], atol=1e-6)
    assert misalignment(np.load("w.npy"), ROOM)[0] < -60
    assert "On held-out samples" in out


@pytest.mark.parametrize(
    ("left", "cause"), [(echo(SPEECH, 100) + SPEECH[::-1] / 20, "swapped"), (SPEECH, "same signal")]
)
def test_channels_that_would_lose_the_talker_are_refused(momentap, left, cause):
    record(left, SPEECH)
    assert cause in momentap("run both.wav -o e.npy", status=1).err


def test_a_filter_that_starts_from_fitted_weights_runs_on_the_service(momentap, cli_server):
    record(hum(len(SPEECH), [0, 1]), SPEECH + hum(len(SPEECH), [2, 0]))
    momentap(f"run both.wav -o e.npy --server {cli_server.url}")
    assert db(SPEECH[RATE:], (np.load("e.npy") - SPEECH)[RATE:]) > 35


def test_the_voice_preset_is_lined_up_with_d(momentap):
    talk = np.r_[np.zeros(9 * RATE), NOISE[::-1][: 2 * RATE]]
    x = np.r_[SPEECH, np.zeros(3 * RATE)]
    d = record(x, echo(x, 300) + talk)
    momentap("run both.wav --preset voice --write ye -o ye.npy")
    y, e = np.load("ye.npy").T
    np.testing.assert_allclose(y + e, d, atol=1e-6)
    assert db(d[4 * RATE : 8 * RATE], e[4 * RATE : 8 * RATE]) > 30
    assert db(talk[-RATE:], (e - talk)[-RATE:]) > 20
