import numpy as np
import pytest
from scipy.io import wavfile

from momentap import InputError
from momentap.tuning import source
from tests.clients.files.reading import pair_of, whole
from tests.filters.signals import db


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "BLOCK", 500)


def tones(rate, count):
    time = np.arange(count) / rate
    return sum(np.sin(2 * np.pi * hertz * time) for hertz in (310, 1270, 2900))


@pytest.fixture
def files(tmp_path):
    def write(*signals):
        paths = [tmp_path / name for name in ("x.wav", "d.wav")]
        for path, (rate, count) in zip(paths, signals, strict=True):
            wavfile.write(path, rate, tones(rate, count))
        return paths

    return write


@pytest.mark.parametrize("shift", [0, 700, -700])
@pytest.mark.parametrize(("x_length", "outcome"), [(3010, "not used"), (1200, "silent after its end")])
def test_d_keeps_its_length_and_x_is_cut_or_padded(files, x_length, outcome, shift):
    pair = pair_of(*files((8000, x_length), (8000, 3000)))
    x, d = whole(pair, shift)
    np.testing.assert_array_equal(d[:, 0], tones(8000, 3000))
    np.testing.assert_array_equal(x[:, 0], np.pad(tones(8000, x_length), 3000)[3000 - shift :][:3000])
    assert pair.frames == 3000
    assert outcome in pair.notes[0]


@pytest.mark.parametrize("rate", [8000, 44_100])
def test_x_is_resampled_to_the_rate_of_d_and_stays_in_time(files, rate):
    pair = pair_of(*files((rate, rate), (16_000, 16_000)))
    x, d = whole(pair)
    assert len(d) == 16_000
    assert db((x - d)[500:-500], d) < -100
    assert f"resampled from {rate} Hz to 16000 Hz" in pair.notes[0]


@pytest.mark.parametrize("advance", [1, 777, -1, -777])
def test_x_moves_and_d_keeps_its_place(files, advance):
    x, d = whole(pair_of(*files((8000, 3000), (8000, 3000))), -advance)
    np.testing.assert_array_equal(d[:, 0], tones(8000, 3000))
    np.testing.assert_array_equal(x[:, 0], np.pad(d[:, 0], 1000)[1000 + advance :][:3000])


def test_a_rate_that_contradicts_the_files_is_refused(files):
    with pytest.raises(InputError, match="contradicts"):
        pair_of(*files((8000, 100), (8000, 100)), "--rate", 16_000)
