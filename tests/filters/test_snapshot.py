"""Snapshots: stored ones keep opening, and damaged or forged ones are refused."""

import struct
import zlib

import numpy as np
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import momentap as mt
from momentap import snapshot
from tests.filters.stored import write

STORED = sorted(write.FOLDER.glob("format-*.npz"))


@pytest.mark.parametrize("name", write.SETTINGS)
@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_a_stored_snapshot_continues_as_its_filter_did(path, name):
    with np.load(path) as stored:
        f, expected = mt.Filter.restore(stored[name].tobytes()), stored[f"{name} e"]
    assert f.position == write.BEFORE
    assert_allclose(write.feed(f, slice(write.BEFORE, None)), expected, rtol=0, atol=1e-4)


def test_the_present_format_is_among_the_stored():
    assert write.PRESENT in STORED


def snapshot_of(**settings):
    f = mt.Filter(**settings)
    write.feed(f, slice(write.BEFORE))
    return f.snapshot()


def sealed(body):
    return bytes(body) + struct.pack("<I", zlib.crc32(body))


def with_header(data, change):
    (length,) = struct.unpack_from("<I", data, 12)
    header = orjson.loads(data[16 : 16 + length])
    change(header)
    text = orjson.dumps(header)
    return sealed(data[:12] + struct.pack("<I", len(text)) + text + data[16 + length : -4])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data.hex(), "bytes, not str"),
        (lambda data: b"", "not a momentap snapshot"),
        (lambda data: data[:-1], "checksum"),
        (lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:], "checksum"),
        (lambda data: sealed(data[:8] + b"\x63" + data[9:-4]), "format version 99"),
        (lambda data: sealed(data[:-12]), "too short"),
        (lambda data: sealed(data[:-4] + b"\0"), "length does not match"),
        (lambda data: with_header(data, lambda header: header["config"].update(taps=14)), "does not match"),
        (lambda data: with_header(data, lambda header: header["config"].update(taps=10**9)), "header is invalid"),
        (lambda data: with_header(data, lambda header: header.update(position=-1)), "header is invalid"),
    ],
)
def test_a_spoilt_snapshot_is_refused_by_cause(spoil, cause):
    with pytest.raises(mt.InputError, match=cause):
        mt.Filter.restore(spoil(snapshot_of(taps=13)))


@pytest.mark.parametrize("name", write.SETTINGS)
@settings(max_examples=15)
@given(seed=st.integers(0, 1 << 30))
def test_a_forged_snapshot_is_refused_or_gives_finite_output(name, seed):
    rng, (header, state) = np.random.default_rng(seed), snapshot.unpack(snapshot_of(**write.SETTINGS[name]))
    state = {key: array.copy() for key, array in state.items()}
    for key in rng.choice([key for key, array in state.items() if array.size], 3):
        huge = np.iinfo(state[key].dtype).max if state[key].dtype.kind in "iu" else np.finfo(state[key].dtype).max
        state[key].flat[rng.integers(state[key].size, size=4)] = rng.choice([0, 1, -1, 100, huge, -huge])
    try:
        f = mt.Filter.restore(snapshot.pack(header.config, header.position, state))
        assert np.isfinite(write.feed(f, slice(None))).all()
    except mt.MomentapError:
        return
    assert np.isfinite(f.weights).all()
    mt.Report.model_validate_json(f.report().model_dump_json())
