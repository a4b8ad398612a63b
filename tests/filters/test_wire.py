import io
import json
import re
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import momentap as mt
from momentap import wire
from momentap.wire import events
from tests.support import ROOT

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def layout(format="f32", output="ye", **config):
    return wire.Layout(mt.Config(taps=4, **config), format, output)


def test_a_frame_is_interleaved_little_endian_samples():
    x, d = layout(inputs=2).unpack_request(struct.pack("<6f", 1, 2, 3, 4, 5, 6))
    assert (x.tolist(), d.tolist()) == ([[1, 2], [4, 5]], [3, 6])
    y, e = np.array([[1.0, 2], [5, 6]]), np.array([[3.0, 4], [7, 8]])
    assert layout("f64", outputs=2).pack_answer(y, e) == struct.pack("<8d", *range(1, 9))
    assert layout("f64", "e", outputs=2).pack_answer(y, e) == struct.pack("<4d", 3, 4, 7, 8)


def test_a_complex_value_is_real_then_imaginary():
    x, d = layout("s16", dtype="complex64").unpack_request(struct.pack("<4h", 16384, -16384, 0, 8192))
    assert (x[0], d[0]) == (0.5 - 0.5j, 0.25j)


def test_s16_is_rounded_and_saturated_with_the_clips_counted():
    pcm = layout("s16", "e")
    e = np.array([1.0, -1.0, -1.1, 0.6 / 32768, -0.4 / 32768])
    assert struct.unpack("<5h", pcm.pack_answer(e, e)) == (32767, -32768, -32768, 1, 0)
    assert pcm.clipped == 2


def test_f32_never_carries_infinity():
    narrow, huge = layout(), np.array([1e39, -1e39, 1])
    assert np.isfinite(np.frombuffer(narrow.pack_answer(huge, huge), "<f4")).all()
    assert narrow.clipped == 4
    with pytest.raises(mt.InputError, match="too large"):
        narrow.pack_request(huge, huge)


@quick
@given(
    st.binary(max_size=200),
    st.sampled_from(["f32", "f64", "s16"]),
    st.integers(1, 3),
    st.integers(1, 2),
    st.sampled_from(["float32", "complex128"]),
)
def test_any_bytes_are_a_frame_that_packs_back_or_a_torn_one(frame, format, inputs, outputs, dtype):
    shape = layout(format, inputs=inputs, outputs=outputs, dtype=dtype)
    if torn := len(frame) % shape.sample_bytes:
        with pytest.raises(mt.InputError, match="torn"):
            shape.unpack_request(frame)
    whole = frame[torn:]
    assert shape.pack_request(*shape.unpack_request(whole)) == whole


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("shape", [(0,), (5,), (4, 2), (3, 2, 2)])
def test_json_arrays_come_back_exactly(dtype, shape):
    rng = np.random.default_rng(0)
    array = (rng.standard_normal(shape) * (1 + 2j if "complex" in dtype else 1)).astype(dtype)
    back = wire.from_json(json.loads(wire.encode(wire.to_json(array))), "x")
    np.testing.assert_array_equal(back, array)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ([None, "1"], "index 1 is text"),
        ([1, "2"], "index 1 is text"),
        ([True], "true or false"),
        ([[1, 2], [3]], "differ in length"),
        ([[[[1]]]], "dimensions"),
        ({"re": [1], "im": [1, 2]}, "shape"),
        ({"re": [1]}, "complex"),
    ],
)
def test_bad_json_arrays_are_named(value, cause):
    with pytest.raises(mt.InputError, match=cause):
        wire.from_json(value, "x")


leaves = st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=2)
keys = st.sampled_from(["re", "im"])


@quick
@given(st.recursive(leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner)))
def test_any_json_is_an_array_with_no_infinity_or_an_input_error(value):
    try:
        array = wire.from_json(wire.decode(json.dumps({"x": value}))["x"], "x")
    except mt.InputError:
        return
    assert not np.isinf(array).any()


@pytest.mark.parametrize("text", [b"\xff", "[]", "", '{"x": [NaN]}', "[" * 5000])
def test_only_json_objects_are_messages(text):
    with pytest.raises(mt.InputError):
        wire.decode(text)


def test_errors_cross_the_wire_as_themselves():
    def across(error):
        return wire.from_problem(wire.decode(wire.encode(wire.to_problem(error))))

    assert type(across(mt.InputError("bad"))) is mt.InputError
    diverged = across(mt.DivergenceError("away", position=7, stable_step=0.1))
    assert (str(diverged), diverged.position, diverged.stable_step) == ("away", 7, 0.1)
    moved = across(wire.ServiceError("moved", "later", epoch="a"))
    assert (moved.code, moved.status, moved.retryable, moved.facts) == ("moved", 503, True, {"epoch": "a"})


def test_the_manual_lists_every_code_with_its_status():
    rows = (ROOT / "docs" / "protocol.md").read_text().partition("## Errors")[2].splitlines()
    for name, (status, retryable) in wire.CODES.items():
        (row,) = (row for row in rows if f"`{name}`" in row)
        assert str(status) in row.split("|")[1]
        assert retryable == ("(retryable)" in row)


def test_the_manual_lists_every_command_and_event():
    page = (ROOT / "docs" / "protocol.md").read_text()
    commands, _, rest = page.partition("| From the client")[2].partition("| From the server")
    assert set(re.findall(r'"type": "(\w+)"', commands)) == set(events.COMMANDS)
    assert set(re.findall(r"^\| `(\w+)`", rest.partition("\n\n")[0], re.M)) == set(events.EVENTS)


@pytest.mark.parametrize(
    ("command", "fields"),
    [
        (events.Ack(position=160), {"type": "ack", "position": 160}),
        (events.Reset(), {"type": "reset"}),
        (events.Retune(rule={"step": None}), {"type": "retune", "rule": {"step": None}}),
    ],
)
def test_a_command_is_the_json_that_the_manual_gives(command, fields):
    assert json.loads(events.write(command)) == fields
    assert events.read_command(fields) == command


@pytest.mark.parametrize("fields", [{}, {"type": ["save"]}, {"type": "hello"}, {"type": "save", "now": True}])
def test_a_wrong_command_is_an_input_error(fields):
    with pytest.raises(mt.InputError):
        events.read_command(fields)


def test_a_later_server_may_add_events_and_fields():
    assert events.read_event({"type": "new"}) is None
    event = events.read_event({"type": "confirm", "position": 3, "new": 1})
    assert (type(event), event.position) == (events.Confirm, 3)


def test_ulaw_is_that_of_libsndfile():
    raw = {"format": "RAW", "subtype": "ULAW", "samplerate": 8000}
    layout, codes = wire.Layout(mt.Config(taps=1), "ulaw", "e"), bytes(range(256))
    levels, _ = soundfile.read(io.BytesIO(codes), channels=1, **raw)
    assert np.array_equal(np.column_stack(layout.unpack_request(codes)).ravel(), levels)
    every, coded = np.arange(-32767, 32768, dtype=np.int16), io.BytesIO()
    soundfile.write(coded, every, **raw)
    assert bytes(layout.pack_answer(every, every / 32768)) == coded.getvalue()
    assert (layout.pack_answer(None, np.array([2.0, -2.0])), layout.clipped) == (b"\x80\x00", 2)
