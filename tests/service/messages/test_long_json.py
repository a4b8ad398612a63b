"""Slices must give what the standard library gives for the whole text."""

import json
import random

import numpy as np
import pytest

from benchmarks.fuzz import scramble
from momentap import wire
from momentap.errors import InputError
from momentap_service.messages import long_json

VALUES = np.random.default_rng(0).standard_normal(120)


@pytest.fixture(autouse=True)
def short_slices(monkeypatch):
    monkeypatch.setattr(long_json, "SLICE_BYTES", 64)
    monkeypatch.setattr(long_json, "SLICE_VALUES", 8)


@pytest.mark.parametrize("array", [VALUES, VALUES.reshape(-1, 3), VALUES.reshape(2, -1), VALUES.view(complex)])
@pytest.mark.parametrize("indent", [None, 1])
def test_long_arrays_go_out_and_come_back(array, indent):
    text = wire.encode({"type": "process", "x": long_json.to_json(array), "adapt": True})
    assert text == wire.encode({"type": "process", "x": wire.to_json(array), "adapt": True})
    message = long_json.decode(json.dumps(json.loads(text), indent=indent).encode())
    assert isinstance(message["x"]["re"] if np.iscomplexobj(array) else message["x"], np.ndarray)
    assert np.array_equal(wire.from_json(message.pop("x"), "x"), array)
    assert message == {"type": "process", "adapt": True}


def test_damaged_text_is_read_or_refused_as_it_is_in_one_piece():
    def outcome(decode, text):
        try:
            return wire.encode({key: wire.from_json(value, key) for key, value in decode(text).items()})
        except InputError as error:
            return str(error)

    rng = random.Random(0)
    good = json.dumps({"x": VALUES.round(1).reshape(-1, 2).tolist(), "d": VALUES.round(1).tolist()}).encode()
    for _ in range(2000):
        at = rng.randrange(len(good))
        edited = good[:at] + rng.choice([b"", b",", b"[", b"]", b'"', b"],[", b"true"]) + good[at + rng.randrange(5) :]
        for text in (edited, scramble(good, rng)):
            assert outcome(long_json.decode, text) == outcome(wire.decode, text), text
