import os
import struct
import sys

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


def with_sizes(path, riff, data):
    content = path.read_bytes()
    path.write_bytes(content[:4] + struct.pack("<I", riff) + content[8:40] + struct.pack("<I", data) + content[44:])


@pytest.mark.parametrize("sizes", [(0, 0), (36, 0), (8, 0), (1036, 1000), (2**31 - 1,) * 2, (2**32 - 1,) * 2])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_a_wav_whose_header_was_never_finished_is_read_to_its_end(tmp_path, sizes, subtype):
    soundfile.write(path := tmp_path / "a.wav", STEREO, 8000, subtype)
    with_sizes(path, *sizes)
    np.testing.assert_array_equal(np.hstack(read(path)), STEREO / 32768)
    assert "truncated" not in str(pair_of(path).notes)


@pytest.mark.parametrize("size", [0x7FFFF000, 2**32 - 1])
def test_a_wav_from_a_pipe_goes_on_past_the_size_in_its_header(tmp_path, size):
    wavfile.write(path := tmp_path / "a.wav", 8000, STEREO)
    with_sizes(path, size, size)
    os.truncate(path, 44 + 5 * 2**30)  # A hole, which takes no room.
    assert pair_of(path).frames == 5 * 2**28


def test_what_follows_the_sound_in_a_wav_is_not_taken_for_sound(tmp_path):
    wavfile.write(path := tmp_path / "a.wav", 8000, STEREO)
    path.write_bytes(path.read_bytes() + b"id3 " + struct.pack("<I", 9000) + bytes(9000))
    assert (pair_of(path).frames, pair_of(path).notes) == (3000, [])


@pytest.mark.parametrize("name", ["a.rf64", "a.w64", "a.aiff", "a.au", "a.mp3"])
def test_every_container_that_states_its_length_shows_a_cut(tmp_path, name):
    soundfile.write(path := tmp_path / name, np.tile(STEREO, (4, 1)), 8000)
    assert pair_of(path).notes == []
    os.truncate(path, path.stat().st_size // 2)
    assert "truncated" in pair_of(path).notes[0]


@pytest.mark.parametrize(("name", "subtype"), [("a.mp3", None), ("a.ogg", "VORBIS"), ("a.ogg", "OPUS")])
def test_joined_files_give_all_their_parts(tmp_path, name, subtype):
    parts = []
    for hertz in (440, 1500):
        tone = 0.3 * np.sin(2 * np.pi * hertz / 48_000 * np.arange(48_000))
        soundfile.write(path := tmp_path / name, tone, 48_000, subtype)
        parts.append(path.read_bytes())
    path.write_bytes(b"".join(parts))
    samples = whole(pair_of(path, reference=False))[1][:, 0]
    assert len(samples) == pytest.approx(96_000, abs=4 * 1152)  # MP3 keeps its padding and header frame at a join.
    assert [abs(np.fft.rfft(half, 48_000)).argmax() for half in (samples[:48_000], samples[-48_000:])] == [440, 1500]


def test_an_mp3_with_no_length_is_read_to_its_end(tmp_path):
    parts, path = [], tmp_path / "a.mp3"
    for level in (0, 0.9):  # A high bit rate, from which libsndfile guesses the length, and then a low one.
        soundfile.write(path, np.tile(STEREO, (8, 1)), 16_000, bitrate_mode="CONSTANT", compression_level=level)
        parts.append(path.read_bytes().replace(b"Info", bytes(4)))
    path.write_bytes(b"".join(parts))
    assert soundfile.info(path).frames < 40_000
    assert 48_000 <= len(read(path)[1]) <= 48_000 + 8 * 576


def test_an_mp3_with_tags_needs_no_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "momentap_client.files.formats.media", None)
    soundfile.write(path := tmp_path / "a.mp3", STEREO, 16_000)
    path.write_bytes(path.read_bytes() + b"APETAGEX" + bytes(9000) + b"TAG" + bytes(125))
    assert len(read(path)[1]) == 3000


@pytest.mark.parametrize(
    ("name", "stored", "scale"),
    [("a.cf32", STEREO.astype("<f4"), 1), ("a.cs16", STEREO, 2**15), ("a.cu8", (STEREO // 256 + 128).astype("u1"), 0)],
)
def test_a_radio_capture_is_one_complex_signal_by_its_name(tmp_path, name, stored, scale):
    stored.tofile(tmp_path / name)
    expected = STEREO / scale if scale else STEREO // 256 / 128
    np.testing.assert_array_equal(read(tmp_path / name, tmp_path / name)[1][:, 0], expected @ [1, 1j])
    with pytest.raises(InputError, match="one signal"):
        read(tmp_path / name)


def test_stray_bytes_before_an_mp3_do_no_harm_and_a_damaged_one_gets_one_line(tmp_path, capfd):
    soundfile.write(path := tmp_path / "a.mp3", STEREO, 8000)
    content, expected = path.read_bytes(), read(path)
    path.write_bytes(bytes(100) + content)
    np.testing.assert_array_equal(read(path), expected)
    path.write_bytes(content[:9] + bytes(3000))
    with pytest.raises(InputError, match="no valid frames"):
        read(path)
    assert capfd.readouterr().err == ""
