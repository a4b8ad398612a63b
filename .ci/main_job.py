"""The main job from an installed wheel: a recording goes through a running service and comes out quieter."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import numpy as np
import soundfile

rng = np.random.default_rng(0)
x = 0.1 * rng.standard_normal(48_000)
d = np.convolve(x, 0.1 * rng.standard_normal(50))[: len(x)] + 1e-3 * rng.standard_normal(len(x))
soundfile.write("x.wav", x, 16_000)
soundfile.write("d.wav", d, 16_000)

with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
url, momentap = f"http://127.0.0.1:{port}", Path(sys.executable).with_name("momentap")
with subprocess.Popen([momentap, "serve", "--port", str(port), "--store", "filters.db"]) as server:
    try:
        with httpx.Client(base_url=url, transport=httpx.HTTPTransport(retries=7)) as http:
            for page in ("/healthz", "/", "/docs"):
                http.get(page).raise_for_status()
        command = [momentap, "run", "x.wav", "d.wav", "-o", "e.wav", "--taps", "64", "--server", url, "--json"]
        report = json.loads(subprocess.check_output(command))
    finally:
        server.terminate()

e, _ = soundfile.read("e.wav")
reduction = 10 * np.log10(d[24_000:].var() / e[24_000:].var())
print(f"installed wheel: {reduction:.1f} dB quieter, {report['state']}")
assert reduction > 30
assert report["position"] == len(x)
