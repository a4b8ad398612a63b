import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from momentap import InputError
from tests.clients.files.reading import pair_of, read, whole
from tests.support import DATA, needs_data

STEREO = np.random.default_rng(0).integers(-(2**15), 2**15, (3000, 2), np.int16)


@needs_data
@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
@pytest.mark.parametrize("path", sorted((DATA / "wav").glob("*.wav")), ids=lambda path: path.stem)
def test_every_kind_of_wav_agrees_with_scipy(path):
    pair = pair_of(path, reference=False)
    samples = whole(pair)[1]
    if "ulaw" in path.name:  # SciPy does not read it. The expansion is that of G.711.
        data = path.read_bytes()
        codes = ~np.frombuffer(data, np.uint8, len(samples), data.index(b"data") + 8)
        sizes = ((((codes & 15).astype(int) << 3) + 132) << (codes >> 4 & 7)) - 132
        rate, expected = 8000, np.where(codes & 128, -sizes, sizes) / 32768
    else:
        rate, raw = wavfile.read(path)
        scale = 1 if raw.dtype.kind == "f" else 2.0 ** (8 * raw.itemsize - 1)
        expected = raw / scale - (raw.dtype.kind == "u")
    assert pair.rate == rate
    np.testing.assert_array_equal(samples, expected.reshape(samples.shape))


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.aiff", "a.caf", "a.w64"])
def test_a_stereo_file_is_x_and_d_scaled_to_one(tmp_path, name):
    soundfile.write(tmp_path / name, STEREO, 8000)
    np.testing.assert_array_equal(np.hstack(read(tmp_path / name)), STEREO / 32768)


def test_raw_pcm_needs_its_format(tmp_path):
    STEREO.tofile(tmp_path / "a.raw")
    np.testing.assert_array_equal(np.hstack(read(tmp_path / "a.raw", "--format", "s16")), STEREO / 32768)
    with pytest.raises(InputError, match="give --format"):
        read(tmp_path / "a.raw")
    with pytest.raises(InputError, match="whole frames of 7 channels"):
        read(tmp_path / "a.raw", "--format", "s16", "--channels", 7)


def test_a_cut_off_file_is_used_and_said_to_be(tmp_path):
    wavfile.write(path := tmp_path / "a.wav", 8000, STEREO)
    path.write_bytes(path.read_bytes()[:4044])
    assert "truncated" in pair_of(path).notes[0]
    np.testing.assert_array_equal(np.hstack(read(path)), STEREO[:1000] / 32768)


def test_what_is_not_sound_is_refused(tmp_path):
    (tmp_path / "a.wav").write_text("<html>Not found</html>")
    for name, cause in (("a.wav", "cannot be read as sound"), ("b.wav", "no such file"), ("", "is a folder")):
        with pytest.raises(InputError, match=cause):
            read(tmp_path / name)


def test_nan_is_named_by_channel_and_sample(tmp_path):
    samples = STEREO.astype(np.float32)
    samples[41, 1] = np.nan
    wavfile.write(tmp_path / "a.wav", 8000, samples)
    with pytest.raises(InputError, match="channel 2 is nan at sample 42"):
        read(tmp_path / "a.wav")
