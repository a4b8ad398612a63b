import numpy as np
import pytest
import soundfile
from scipy.io import loadmat, wavfile

from momentap import InputError
from momentap_client.files.atomic import check_targets
from momentap_client.files.output import Shape, open_output
from tests.clients.files.reading import pair_of, whole

pytestmark = pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")  # It does not know the PAD chunk.

VALUES = np.random.default_rng(0).uniform(-0.9, 0.9, (1000, 2))


def write(path, values, rate=8000, **shape):
    notes = []
    with open_output(path, Shape(["y", "e"], values.dtype, rate, len(values), **shape), notes) as add:
        for block in np.array_split(values, 3):
            add(block)
    return notes


@pytest.mark.parametrize(
    ("name", "load", "error"),
    [
        ("a.npy", np.load, 0),
        ("a.csv", lambda path: np.loadtxt(path, delimiter=",", skiprows=1), 0),
        ("a.txt", lambda path: np.loadtxt(path, skiprows=1), 0),
        ("a.mat", lambda path: np.hstack([loadmat(path)[name] for name in "ye"]), 0),
        ("a.wav", lambda path: wavfile.read(path)[1], 2**-24),
        ("a.flac", lambda path: soundfile.read(path)[0], 2**-24),
    ],
)
def test_other_programs_read_back_what_was_written(tmp_path, name, load, error):
    assert write(tmp_path / name, VALUES) == []
    np.testing.assert_allclose(load(tmp_path / name), VALUES, rtol=0, atol=error)
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_complex_samples_become_two_columns_of_a_table(tmp_path):
    write(tmp_path / "a.csv", values := VALUES * (1 + 2j))
    table = np.genfromtxt(tmp_path / "a.csv", delimiter=",", names=True)
    np.testing.assert_array_equal(table["e_real"] + 1j * table["e_imag"], values[:, 1])


def test_a_wav_file_keeps_what_is_over_full_scale(tmp_path):
    assert "peaks at 9" in write(tmp_path / "a.wav", 10 * VALUES)[0]
    np.testing.assert_allclose(wavfile.read(tmp_path / "a.wav")[1], 10 * VALUES, rtol=1e-7)


def test_integers_are_rounded_and_their_clips_counted(tmp_path):
    values = VALUES.copy()
    values[:3, 0] = 1.5, -2, 1
    assert write(tmp_path / "a.wav", values, subtype="PCM_16")[0].startswith("2 output samples were clipped")
    np.testing.assert_array_equal(wavfile.read(tmp_path / "a.wav")[1], np.rint(values * 32768).clip(-32768, 32767))


def test_a_file_that_clipping_would_ruin_is_refused_and_the_old_one_stays(tmp_path):
    (path := tmp_path / "a.flac").write_text("earlier")
    with pytest.raises(InputError, match="would clip"):
        write(path, 100 * VALUES)
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "values", "rate", "cause"),
    [
        ("a.xyz", VALUES, 8000, "cannot tell what to write"),
        ("a.wav", VALUES, None, "give --rate"),
        ("a.wav", VALUES * 1j, 8000, "complex"),
        ("a.raw", VALUES, 8000, "give --format"),
        ("a.opus", VALUES, 11_025, "11025 Hz"),
        ("nowhere/a.npy", VALUES, 8000, "does not exist"),
    ],
)
def test_a_name_that_cannot_hold_the_signal_is_refused(tmp_path, name, values, rate, cause):
    with pytest.raises(InputError, match=cause):
        write(tmp_path / name, values, rate)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_an_input_is_protected_under_any_name(tmp_path, link):
    (source := tmp_path / "x.wav").touch()
    getattr(alias := tmp_path / "alias.wav", link)(source)
    with pytest.raises(InputError, match="also an input"):
        check_targets([alias], [source])


def test_two_results_cannot_share_a_name(tmp_path):
    with pytest.raises(InputError, match="another output"):
        check_targets([tmp_path / "a.npy", tmp_path / "." / "a.npy"])


@pytest.mark.parametrize("suffix", ["flac", "ogg", "opus", "mp3", "wav", "csv", "npy", "mat"])
@pytest.mark.parametrize("short", [1, 300])
def test_a_file_whose_end_does_not_fit_never_replaces_a_good_one(tmp_path, suffix, short):
    resource = pytest.importorskip("resource")
    write(path := tmp_path / f"a.{suffix}", values := np.tile(VALUES, (20, 1)) / 2)
    good, usual = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises((InputError, OSError)):
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(good) - short, usual[1]))
        try:
            write(path, values)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert path.read_bytes() == good
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("container", sorted(soundfile.available_formats().keys() - {"RAW"}))
@pytest.mark.parametrize("rate", [8000, 250_000])
def test_every_sound_format_reads_back_or_is_refused(tmp_path, container, rate):
    try:
        write(path := tmp_path / f"a.{container.lower()}", VALUES / 2, rate)
    except InputError:
        assert not list(tmp_path.iterdir())
    else:
        pair = pair_of(path)
        assert (pair.rate, len(whole(pair)[1]), pair.notes) == (rate, 1000, [])


@pytest.mark.parametrize(("suffix", "error"), [("cf32", 1e-7), ("cs16", 2**-15), ("cu8", 2**-7)])
def test_a_radio_capture_is_written_by_its_name(tmp_path, suffix, error):
    write(path := tmp_path / f"a.{suffix}", values := VALUES + 1j * VALUES[::-1])
    np.testing.assert_allclose(np.hstack(whole(pair_of(path, "--channels", 2))), values, rtol=0, atol=error)
