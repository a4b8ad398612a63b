"""Malformed input for a server of its own: `python -m benchmarks.fuzz [ROUNDS]`.

Every input must get an answer that is not a 500, and one that is refused must leave the filter as it was.
"""

import json
import random
import struct
import subprocess
import sys
import tempfile
import zlib

import numpy as np

import momentap as mt
from benchmarks.measure import heading, row
from momentap.presets import PRESETS
from momentap.rules import RULES
from momentap.wire import Layout
from tests.servers import Server
from tests.service.talk import LMS, Talk, frames, signals

ODD = [None, True, -1, 0, 1e308, 1e-320, 2**63, 2**70, 0.5, "", "é\n", [], [[]], {}, [1, [2]], {"re": 1, "im": 1}]
SAMPLES = {"x": [0.1, -0.2], "d": [0.3, 0.4], "adapt": True}
MESSAGES = [
    {"type": "process", **SAMPLES},
    {"type": "retune", "step": 0.01, "leak": 0},
    {"type": "adapt", "on": True},
    {"type": "reset", "new_epoch": "e"},
    {"type": "save"},
]


def scramble(data, rng):
    """Bytes with a few flipped, dropped or repeated."""
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        at, length = rng.randrange(len(data) + 1), rng.choice([1, 1, 8, 64])
        data[at : at + length] = rng.choice([rng.randbytes(length), b"\xff" * length, b"", data[at : at + length] * 2])
    return bytes(data)


def distort(value, rng):
    """JSON with one of its values replaced by an odd one."""
    if not (isinstance(value, dict | list) and value) or rng.random() < 0.1:
        return rng.choice(ODD)
    changed = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed[key] = distort(value[key], rng)
    return changed


def bad_json(value, rng):
    return scramble(json.dumps(value).encode(), rng) if rng.random() < 0.3 else json.dumps(distort(value, rng)).encode()


def bad_snapshot(snapshot, rng):
    """A damaged snapshot whose checksum is right, so that it gets past the first check."""
    end = 16 + struct.unpack_from("<I", snapshot, 12)[0]
    header, arrays = snapshot[16:end], bytearray(snapshot[end:-4])
    if rng.random() < 0.5:
        header = bad_json(json.loads(header), rng)
    else:
        for _ in range(rng.choice([1, 30, 300])):
            odd = [struct.pack("<q", rng.choice([-1, 2**40, 2**62])), struct.pack("<d", rng.choice([-1, 1e300]))]
            at = 8 * rng.randrange(len(arrays) // 8)
            arrays[at : at + 8] = rng.choice([*odd, rng.randbytes(8)])
    body = snapshot[:12] + struct.pack("<I", len(header)) + header + arrays
    return body + struct.pack("<I", zlib.crc32(body))


def fuzz_stream(server, rounds, rng):
    """Returns how many inputs were refused, as the others do."""
    server.http.put(path := "/v1/filters/fuzzed-stream", json=LMS).raise_for_status()
    (frame,), refused = frames(*signals(20)), 0
    with Talk(server, "fuzzed-stream") as talk:
        for _ in range(rounds):
            before = server.http.get(f"{path}/snapshot").content
            is_text = rng.random() < 0.7
            # Text that is not UTF-8 would end the stream.
            text = bad_json(rng.choice(MESSAGES), rng).decode(errors="replace")
            talk.socket.send(text if is_text else scramble(frame, rng))
            if isinstance(answer := talk.answer(), dict) and answer["type"] == "error":
                assert answer["status"] < 500 and not answer.get("fatal"), answer
                assert server.http.get(f"{path}/snapshot").content == before, answer
                refused += 1
    return refused


def extreme(layout, rng):
    """An f64 frame of valid samples at absurd levels, which a filter may take but must survive."""
    table = np.random.default_rng(rng.getrandbits(32)).standard_normal((9000, layout.sample_bytes // 8)).clip(-3, 3)
    for part in np.array_split(table, rng.choice([1, 3, 30])):
        part *= [rng.choice([0, 1e-300, 1e-160, 1e-30, 1, 1e11, 1e30, 3e49]) for _ in part.T]
    return table.tobytes()


def fuzz_http(server, rounds, rng, config=LMS):
    http, path, refused = server.http, "/v1/filters/fuzzed", 0
    f = mt.Filter(**config)
    layout = Layout(f.config, "f64")
    frame = layout.pack_request(*signals(9000))
    f.process(*layout.unpack_request(frame))
    settings, weights = f.config.model_dump(mode="json"), {"weights": (0.1 + f.weights).tolist()}
    calls = [
        ("PUT", "", lambda: bad_json(settings, rng)),
        *[("PATCH", "", lambda: bad_json(settings["rule"], rng))] * 2,
        ("POST", "/process", lambda: bad_json(SAMPLES, rng)),
        ("POST", "/process?format=f64", lambda: scramble(frame, rng)),
        *[("POST", "/process?format=f64", lambda: extreme(layout, rng))] * 2,
        ("PUT", "/weights", lambda: bad_json(weights, rng)),
        ("PUT", "/true-weights", lambda: bad_json(weights, rng)),
        *[("PUT", "/snapshot", lambda: bad_snapshot(f.snapshot(), rng))] * 4,
    ]
    http.put(f"{path}/snapshot", content=f.snapshot()).raise_for_status()
    for _ in range(rounds):
        before, (method, call, make) = http.get(f"{path}/snapshot").content, rng.choice(calls)
        response = http.request(method, path + call, content=(body := make()))
        case = config, method, call, body[:2000]
        assert response.status_code < 500, case
        if response.is_error:
            assert http.get(f"{path}/snapshot").content == before, (response.text, case)
            refused += 1
            continue
        # What was taken must work. Unless its state was forged, it must also come back from its own snapshot.
        uses = [http.post(f"{path}/process?format=f64", content=frame), http.get(f"{path}/report")]
        uses.append(http.get(f"{path}/details"))
        assert all(use.status_code < 500 for use in uses), case
        assert uses[0].is_error or np.isfinite(np.frombuffer(uses[0].content)).all(), case
        if call != "/snapshot":
            assert http.put(f"{path}/snapshot", content=http.get(f"{path}/snapshot").content).is_success, case
        http.put(f"{path}/snapshot", content=f.snapshot()).raise_for_status()
    return refused


def fuzz_every_kind(server, rounds, rng):
    configs = [{"taps": 32, "rule": rule} for rule in RULES] + [{"preset": name, "rate": 8000} for name in PRESETS]
    shares = np.array_split(range(rounds), len(configs))
    return sum(fuzz_http(server, len(share), rng, config) for share, config in zip(shares, configs, strict=True))


def run_schemathesis(server, examples, folder):
    """Returns its output, or raises with it."""
    server.http.put("/v1/filters/room", json=LMS).raise_for_status()
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--checks", checks]
    command += ["--max-examples", str(examples), "--seed", "1", "--generation-database", "none"]
    command += ["--phases", "examples,fuzzing" if examples < 10 else "examples,coverage,fuzzing,stateful"]
    # An event stream never ends, and deleting the example's filter would leave little else to test.
    command += ["--exclude-path-regex", "/events$", "--exclude-method", "DELETE", "--suppress-health-check", "all"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def main(rounds=5000):
    heading("Target", "Inputs", "Refused", "500s, hangs or changes after a refusal")
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        try:
            targets = {
                "Stream": fuzz_stream,
                "HTTP, on LMS": fuzz_http,
                "HTTP, on each rule and preset": fuzz_every_kind,
            }
            for target, fuzz in targets.items():
                row(target, rounds, fuzz(server, rounds, random.Random(1)), 0)
            print(run_schemathesis(server, rounds // 100, folder).partition("SUMMARY")[2])
        finally:
            assert "Traceback" not in server.log, server.log[server.log.find("Traceback") :][:6000]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
