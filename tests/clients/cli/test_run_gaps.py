"""`momentap run --missing skip`."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose, assert_array_equal

import momentap as mt

RNG = np.random.default_rng(0)
H = np.array([0.5, -0.3, 0.2, 0.1])
X = RNG.standard_normal(4000) / 8
D = np.convolve(X, H)[:4000] + 1e-4 * RNG.standard_normal(4000)
GAPS = (RNG.random(4000) < 0.1) | (np.arange(4000) < 3)
GAPS[-1] = False
HOLED_X, HOLED_D = np.where(np.arange(4000) % 500 == 250, np.nan, X), np.where(GAPS, np.nan, D)


def write(name, mark="", **columns):
    rows = (
        ",".join(mark if np.isnan(value) else repr(float(value)) for value in row)
        for row in zip(*columns.values(), strict=True)
    )
    Path(name).write_text("\n".join([",".join(columns), *rows, ""]))


@pytest.mark.parametrize("mark", ["", "NaN", "#N/A"])
def test_empty_cells_are_gaps_or_the_refusal_says_how(momentap, mark):
    write("t.csv", mark, time=np.arange(4000) / 100, x=HOLED_X, d=HOLED_D)
    assert "--missing skip" in momentap("run t.csv -o e.csv", status=1).err
    out = momentap("run t.csv --missing skip -o e.csv --save-response w.npy --plot p.png").out
    e, w = np.loadtxt("e.csv", skiprows=1), np.load("w.npy")
    assert_array_equal(np.isnan(e), GAPS)
    assert np.nanmedian(np.abs(e[2000:])) < 1.2e-4
    assert_allclose(w, np.pad(H, (0, len(w) - 4)), atol=1e-3)
    assert f"{GAPS.sum()} of 4,000" in out


@pytest.mark.parametrize("files", ["x.csv d.csv", "t.csv", "t.npy"])
def test_rows_with_nothing_in_them_keep_their_place(momentap, files):
    x = np.where(GAPS & (np.arange(4000) > 10), np.nan, X)
    d = np.where(np.isnan(x), np.nan, D)
    write("x.csv", x=x), write("d.csv", d=d), write("t.csv", x=x, d=d), np.save("t.npy", np.c_[x, d])
    momentap(f"run {files} --missing skip --taps 4 --rule nlms --step 0.5 -o e.npy")
    assert_array_equal(np.load("e.npy"), mt.Filter(4, mt.NLMS(step=0.5), missing="skip").process(x, d)[1])


def test_a_gap_is_silent_in_sound_and_a_saved_filter_keeps_the_setting(momentap):
    write("t.csv", x=X, d=HOLED_D)
    momentap("run t.csv --missing skip --rate 1000 --save-state s")
    momentap("run t.csv --load-state s --rate 1000 -o e.wav")
    assert_array_equal(soundfile.read("e.wav")[0] == 0, GAPS)


def test_text_is_still_refused(momentap):
    Path("t.csv").write_text("x,d\n" + "1,2\n3,\n" * 20 + "5,oops\n6,7\n")
    assert "'oops'" in momentap("run t.csv --missing skip", status=1).err
