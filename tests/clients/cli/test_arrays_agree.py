"""The commands and the functions on arrays share one tuner."""

import json

import numpy as np
import soundfile

import momentap as mt
from tests.filters.signals import system


def test_run_gives_the_same_samples_and_notes(momentap):
    x, d, _ = system(40_000, 20)
    x, d = x / 8, np.roll(d, -300) / 8
    soundfile.write("both.wav", np.c_[x, d], 8000, "DOUBLE")
    report, result = momentap("run both.wav -o e.npy --json").report, mt.run(x, d, 8000)
    np.testing.assert_array_equal(np.load("e.npy"), result.e)
    assert "reference is late" in result.notes[-1]
    assert report["advice"][-len(result.notes) :] == result.notes


def test_design_gives_the_same_answer(momentap):
    x, d, _ = system(10_000, 8)
    np.save("both.npy", np.c_[x + 3, d])
    assert momentap("design both.npy --x 1 --d 2 --json").report == json.loads(mt.design(x + 3, d).model_dump_json())
