import sys
from functools import partial

import edfio
import numpy as np
import pytest
import sigmf
import wfdb

from momentap import InputError
from tests.clients.files.formats import writing
from tests.clients.files.reading import pair_of, read, whole
from tests.filters.signals import db

VALUES = np.random.default_rng(0).uniform(-0.9, 0.9, (1500, 2))
TONES = 0.3 * np.sin(2 * np.pi * np.arange(48_000)[:, None] / 48_000 * [440, 700])
WRITERS = {
    "a.edf": writing.edf,
    "a.bdf": writing.edf,
    "a.hea": writing.record,
    "a.dat": writing.record,
    "a.tdms": writing.tdms,
    "a.lvm": writing.lvm,
    "timed.lvm": partial(writing.lvm, times=True, mark=","),
    "a.xlsx": writing.workbook,
}
ALL_WRITERS = WRITERS | {
    "a.sigmf-meta": lambda path, values: writing.radio(path, values.astype(np.complex64)),
    "a.m4a": partial(writing.media, codec="aac"),
    "a.webm": partial(writing.media, codec="libopus"),
    "a.mat": writing.matlab,
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    for module in ("edf", "wfdb", "tdms", "sigmf"):
        monkeypatch.setattr(f"momentap_client.files.formats.{module}.PART", 1300)


@pytest.mark.parametrize("name", WRITERS)
def test_samples_names_units_and_rate_come_through(tmp_path, name):
    WRITERS[name](path := tmp_path / name, VALUES)
    pair = pair_of(path, "--x", "b", "--d", "a")
    assert (pair.rate, pair.frames) == (500, 1500)
    assert pair.d_label.endswith("(a (mV))")
    np.testing.assert_allclose(np.hstack(whole(pair)), VALUES[:, ::-1], rtol=0, atol=2e-5)
    np.testing.assert_allclose(np.hstack(read(path)), VALUES, rtol=0, atol=2e-5)


def test_channels_at_different_rates_are_brought_together_or_refused(tmp_path):
    signals = [edfio.EdfSignal(np.sin(np.arange(4 * rate) * 20 / rate), rate, label=f"at{rate}") for rate in (100, 250)]
    edfio.Edf(signals).write(path := tmp_path / "a.edf")
    pair = pair_of(path)
    x, d = whole(pair)
    assert (pair.rate, len(d)) == (250, 1000)
    assert db((x - d)[200:-200], d) < -60
    with pytest.raises(InputError, match=r"at 100 Hz.*at 250 Hz.*one rate"):
        pair_of(path, "--d", "1-2", reference=False)


def test_a_wfdb_signal_with_several_samples_a_frame_is_not_averaged(tmp_path):
    scale = {"fmt": ["16"] * 2, "adc_gain": [30_000] * 2, "baseline": [0] * 2, "samps_per_frame": [1, 3]}
    signals = [VALUES[:500, 0], VALUES[:, 1]]
    wfdb.wrsamp("a", 100, ["mV"] * 2, ["slow", "fast"], e_p_signal=signals, write_dir=str(tmp_path), **scale)
    pair = pair_of(tmp_path / "a.hea", "--d", "fast", reference=False)
    assert pair.rate == 300
    np.testing.assert_allclose(whole(pair)[1][:, 0], signals[1], rtol=0, atol=2e-5)


def test_a_wfdb_record_of_several_segments_is_joined(tmp_path):
    writing.record(tmp_path / "one.hea", VALUES[:1000])
    writing.record(tmp_path / "two.hea", VALUES[1000:])
    (tmp_path / "all.hea").write_text("all/2 2 500 1500\none 1000\ntwo 500\n")
    np.testing.assert_allclose(np.hstack(read(tmp_path / "all.hea")), VALUES, rtol=0, atol=2e-5)


@pytest.mark.parametrize("suffix", [".sigmf-meta", ".sigmf-data", ".sigmf"])
def test_sigmf_integers_are_scaled(tmp_path, suffix):
    stored = np.random.default_rng(0).integers(-(2**15), 2**15, (1500, 2, 2), np.int16)
    writing.radio(tmp_path / "a.sigmf-meta", stored, "ci16_le")
    if suffix == ".sigmf":
        sigmf.fromfile(tmp_path / "a.sigmf-meta").archive(tmp_path / "a.sigmf")
    pair = pair_of(tmp_path / f"a{suffix}")
    assert pair.rate == 500
    np.testing.assert_array_equal(np.hstack(whole(pair)), stored @ [1, 1j] / 2**15)


def test_of_several_sheets_of_numbers_the_user_chooses(tmp_path):
    writing.workbook(path := tmp_path / "a.xlsx", VALUES[:50], sheets=("Monday", "Tuesday"))
    with pytest.raises(InputError, match="--sheet: 'Monday', 'Tuesday'"):
        read(path)
    np.testing.assert_allclose(np.hstack(read(path, "--sheet", "tuesday")), 2 * VALUES[:50], rtol=1e-14)


@pytest.mark.parametrize(
    ("name", "codec", "container"),
    [("a.m4a", "aac", "ipod"), ("a.webm", "libopus", "webm"), ("a.wav", "libopus", "webm")],
)
def test_what_phones_and_browsers_record_is_in_time_and_at_scale(tmp_path, name, codec, container):
    writing.media(tmp_path / name, TONES, codec, container=container)
    pair = pair_of(tmp_path / name)
    assert (pair.rate, pair.is_sound, pair.notes) == (48_000, True, [])
    assert db((np.hstack(whole(pair))[:48_000] - TONES)[2000:-2000], TONES) < -20


@pytest.mark.parametrize("name", ["a.edf", "a.bdf", "a.tdms", "a.webm"])
def test_a_cut_off_file_is_used_and_said_to_be(tmp_path, name):
    ALL_WRITERS[name](path := tmp_path / name, TONES if name == "a.webm" else VALUES)
    expected = np.hstack(read(path))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    pair = pair_of(path)
    found = np.hstack(whole(pair))
    assert 0 < len(found) < len(expected)
    np.testing.assert_array_equal(found[:400], expected[:400])
    assert "truncated" in pair.notes[0]


@pytest.mark.parametrize("name", ALL_WRITERS)
@pytest.mark.parametrize("damage", [lambda data: data[:9], lambda data: data[:9] + np.random.default_rng(0).bytes(999)])
def test_a_damaged_file_gets_one_line_that_names_it(tmp_path, capfd, name, damage):
    ALL_WRITERS[name](path := tmp_path / name, VALUES)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=name) as caught:
        read(path)
    assert "\n" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "library", "module", "title"),
    [("a.edf", "edfio", "edf", "EDF"), ("a.m4a", "av", "media", "sound"), ("a.mat", "h5py", "", "MAT 7.3")],
)
def test_without_the_extra_the_format_and_the_command_are_named(tmp_path, monkeypatch, name, library, module, title):
    ALL_WRITERS[name](tmp_path / name, VALUES)
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"momentap_client.files.formats.{module}", raising=False)
    with pytest.raises(InputError, match=rf'{title}.*pip install "momentap\[formats\]"'):
        read(tmp_path / name)
