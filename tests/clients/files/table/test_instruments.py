"""Tables in the layouts of oscilloscopes, amplifiers and editors."""

import numpy as np
import pytest

import momentap as mt
from momentap import InputError
from momentap.tuning import source
from tests.clients.files.reading import pair_of, read, whole
from tests.filters.signals import db

VALUES = np.random.default_rng(0).normal(0, 3, (700, 2)).round(4)


@pytest.fixture
def table(tmp_path):
    def write(header, row):
        (tmp_path / "a.csv").write_text(header + "".join(f"{row(n, *each)}\n" for n, each in enumerate(VALUES)))
        return tmp_path / "a.csv"

    return write


def settings(n):
    return {0: "Record Length,700,", 1: "Sample Interval,2.5e-3,", 6: "Source,CH1,", 9: "Max,2,"}.get(n, ",,")


LAYOUTS = {
    "settings beside": (400, "", lambda n, x, d: f"{settings(n)},{(n - 9) / 400},{x},{d},"),
    "twice": (400, "", lambda n, x, d: f"{settings(n)},{n / 400},{x},,{settings(n)},{n / 400},{d},"),
    "settings under labels": (
        2e6,
        "X,CH1,CH2,Start,Increment,\nSequence,Volt,Volt,-1.2e-03,5.000000e-07\n",
        lambda n, x, d: f"{n},{x},{d},",
    ),
    "settings above": (250e3, "Model,TBS1052\nSample Interval,4e-06\n\nCH1,CH2\n", lambda n, x, d: f"{x},{d}"),
    "rounded time": (360, "'Elapsed time','I','II'\n'seconds','mV','mV'\n", lambda n, x, d: f"{n / 360:.3f},{x},{d}"),
    "time coarser than a step": (2500, "time (s),I,II\n", lambda n, x, d: f"{n / 2500:.3f},{x},{d}"),
    "clock": (
        128,
        "'Elapsed time','I','II'\n'hh:mm:ss.mmm','mV','mV'\n",
        lambda n, x, d: f"'0:{n / 128:06.3f}',{x},{d}",
    ),
    "interval as a unit": (
        360,
        "'sample interval','I','II'\n'0.00277778 sec','mV','mV'\n",
        lambda n, x, d: f"{n},{x},{d}",
    ),
    "counter": (250, "%Sample Rate = 250 Hz\nSample Index, I, II\n", lambda n, x, d: f"{n % 256}.0, {x}, {d}"),
    "counter with no name": (125, "%Sample Rate = 125.0 Hz\n", lambda n, x, d: f"{n % 256}, {x}, {d}"),
    "packet number": (200, "# fs: 200\nSample Index, I, II\n", lambda n, x, d: f"{n // 2 % 100}, {x}, {d}"),
    "kilohertz": (44_100, "Sampling frequency (kHz);44,1\n\n", lambda n, x, d: f"{x};{d}".replace(".", ",")),
    "sentence": (8000, "Sample Rate: 8000 Hz. Sample values on linear scale.\n\n", lambda n, x, d: f"{x}\t{d}"),
    "thinned out since": (100, "# Sample rate: 1000 Hz\ntime (s),I,II\n", lambda n, x, d: f"{n / 100},{x},{d}"),
    "other rates": (None, "# Heart rate: 72\n# Baud rate 9600\n# Interval: 10\nI,II\n", lambda n, x, d: f"{x},{d}"),
    "two rates": (None, "# ECG sample rate: 500\n# SpO2 sample rate: 1\nI,II\n", lambda n, x, d: f"{x},{d}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_signals_and_the_rate_are_found(table, layout):
    rate, header, row = LAYOUTS[layout]
    pair = pair_of(table(header, row))
    np.testing.assert_array_equal(np.hstack(whole(pair)), VALUES)
    assert (pair.rate or pair.clock_rate) == rate
    assert "uneven" not in str(pair.notes)


def test_names_are_not_replaced_by_their_units(table):
    assert pair_of(table(*LAYOUTS["clock"][1:]), "--x", "II", "--d", "I").d_label.endswith("column 2 (I)")


def test_the_flag_overrides_a_remark(table):
    assert pair_of(table(*LAYOUTS["sentence"][1:]), "--rate", 500).rate == 500


@pytest.mark.parametrize("flags", ["--x 1 --d 2", "--x 2 --d 3", ""])
def test_numbers_are_names_if_all_of_them_are(table, flags):
    path = table("x-axis,1,2\nsecond,Volt,Volt\n", lambda n, x, d: f"{n / 1000:+E},{x:+E},{d:+E}")
    np.testing.assert_array_equal(np.hstack(read(path, *flags.split())), VALUES)


@pytest.mark.parametrize(
    ("remark", "cause"),
    [("Sample values on dB scale.", "in dB"), ("Left channel then Right channel on alternate lines.", "take turns")],
)
def test_what_is_not_one_signals_samples_is_refused(table, remark, cause):
    with pytest.raises(InputError, match=cause):
        pair_of(table(f"{remark}\n\n", lambda n, x, d: x), reference=False)


def test_a_ramp_that_wraps_is_a_signal(table):
    x, _ = read(table("drive,sense\n", lambda n, x, d: f"{n % 256},{d}"))
    np.testing.assert_array_equal(x[:, 0], np.arange(700) % 256)


@pytest.mark.parametrize("step", [1, 2])
def test_dropped_packets_are_bridged_so_that_hum_keeps_its_phase(tmp_path, monkeypatch, step):
    rng, n = np.random.default_rng(0), np.arange(10_000)
    wanted = 0.01 * rng.standard_normal(len(n))
    d = 40 + wanted + np.sin(2 * np.pi * 50.02 / 500 * n)
    kept = np.delete(n, [*rng.integers(600, 9900, 60), *range(5110, 5131)])
    rows = np.c_[step * kept % 256, d[kept]]
    np.savetxt(path := tmp_path / "a.txt", rows, "%d, %.17g", header="Sample Index, EXG", comments="")
    pair = pair_of(path, reference=False)
    bridged = whole(pair)[1][:, 0]
    assert f"{len(n) - len(kept)} dropped samples" in pair.notes[0]
    assert pair.frames == len(bridged) == len(n)
    np.testing.assert_array_equal(bridged[kept], d[kept])
    _, e = mt.Filter.preset("hum", rate=500).process(bridged)
    assert np.std((e - wanted)[5000:]) < 0.01
    assert db(bridged - d, d - 40) < -45
    monkeypatch.setattr(source, "BLOCK", 97)
    np.testing.assert_allclose(whole(pair)[1][:, 0], bridged, rtol=1e-12)
