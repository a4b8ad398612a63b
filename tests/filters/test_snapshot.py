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
from tests.filters.engine.twins import direct_engine, direct_twin
from tests.filters.signals import system
from tests.filters.stored import write

STORED = sorted(write.FOLDER.glob("format-*.npz"))


@pytest.mark.parametrize(
    ("path", "name"),
    [(path, name) for path in STORED for name in write.names(path)],
    ids=lambda value: getattr(value, "stem", value),
)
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
def test_a_forged_snapshot_is_refused_or_runs_and_restores_again(name, seed):
    rng, found = np.random.default_rng(seed), snapshot.unpack(snapshot_of(**write.SETTINGS[name]))
    state = {key: array.copy() for key, array in found.state.items()}
    for key in rng.choice([key for key, array in state.items() if array.size], 3):
        for _ in range(4):
            array = state[key][rng.choice(state[key].dtype.names)] if state[key].dtype.names else state[key]
            huge = 1 if array.dtype == bool else (np.iinfo if array.dtype.kind in "iu" else np.finfo)(array.dtype).max
            array.flat[rng.integers(array.size)] = np.array(rng.choice([0, 1, -1, 100, huge, -huge])).astype(
                array.dtype
            )
    try:
        f = mt.Filter.restore(snapshot.pack(found.config, found.position, state))
        assert np.isfinite(write.feed(f, slice(None))).all()
    except mt.MomentapError:
        return
    assert np.isfinite(f.weights).all()
    mt.Report.model_validate_json(f.report().model_dump_json())
    assert mt.Filter.restore(f.snapshot()).snapshot() == f.snapshot()


@pytest.mark.parametrize("rule", ["lmf", "sign_error"])
def test_what_a_filter_writes_while_it_overflows_restores(rule):
    x, d = np.random.default_rng(0).standard_normal((2, 300, 7)) * [[[1e-14]], [[5e10]]]
    f = mt.Filter(8, rule, dtype="float32")
    for piece in zip(x, d, strict=True):
        twin = mt.Filter.restore(f.snapshot())
        assert_allclose(twin.process(*piece), f.process(*piece), rtol=0, equal_nan=False)
        assert np.isfinite(f.weights).all()


def test_weights_are_stored_in_tap_order():
    f = mt.Filter(1001, mt.Momentum(step=1e-5))
    f.weights = weights = np.arange(1001.0)
    assert np.array_equal(snapshot.unpack(f.snapshot()).state["0.engine.weights"], [weights])


@pytest.mark.parametrize("rule", [mt.LMS(step=1e-4, leak=0.1), mt.Momentum(step=1e-5)], ids=repr)
def test_a_snapshot_from_another_engine_carries_on(rule):
    x, d, _ = system(4000, 1001)
    f, direct = mt.Filter(1001, rule, monitor=False), direct_twin(1001, rule)
    f.process(x[:2037], d[:2037])
    direct.process(x[:2037], d[:2037])
    with direct_engine():
        other = mt.Filter.restore(f.snapshot())
    for twin in (other, mt.Filter.restore(direct.snapshot())):
        assert_allclose(twin.process(x[2037:], d[2037:]), f.copy().process(x[2037:], d[2037:]), rtol=0, atol=1e-11)
