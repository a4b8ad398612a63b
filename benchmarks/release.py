"""This checkout against the first release, from the git history: `python -m benchmarks.release [PART ...]`."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.measure import heading, row, run_parts

RELEASE = "230cd05"
ROOT = Path(__file__).resolve().parent.parent
NLMS = {"rule": {"name": "nlms", "step": 0.1, "eps": 1.0}}
BARE = NLMS | {"monitor": False}

#: Each case's settings, samples a call, and samples in all.
CASES = {
    "NLMS, 16 taps, monitored": (NLMS | {"taps": 16}, 256_000, 256_000),
    "NLMS, 256 taps, monitored": (NLMS | {"taps": 256}, 256_000, 256_000),
    "NLMS, 4,096 taps, monitored": (NLMS | {"taps": 4096}, 128_000, 128_000),
    "NLMS, 64 taps, float32": (BARE | {"taps": 64, "dtype": "float32"}, 64_000, 64_000),
    "NLMS, 64 taps, one sample a call": (NLMS | {"taps": 64}, 1, 10_000),
    "NLMS, 64 taps, 160 a call": (NLMS | {"taps": 64}, 160, 64_000),
    "NLMS, complex, 1,001 taps": (BARE | {"taps": 1001, "dtype": "complex128"}, 8000, 8000),
    "NLMS, 3 inputs of 500 taps": (BARE | {"taps": 500, "inputs": 3}, 8000, 8000),
    "NLMS, 200 outputs of 12 taps, 12 a call": (NLMS | {"taps": 12, "outputs": 200}, 12, 600),
    "Default, 200 outputs of 12 taps, 12 a call": ({"taps": 12, "outputs": 200}, 12, 1200),
    "Default, 16 taps": ({"taps": 16}, 128_000, 128_000),
    "Default, 256 taps": ({"taps": 256}, 128_000, 128_000),
    "Default, 4,096 taps": ({"taps": 4096}, 64_000, 64_000),
    "Default, 64 taps, one sample a call": ({"taps": 64}, 1, 10_000),
    "RLS, 64 taps": ({"taps": 64, "rule": "rls"}, 16_000, 16_000),
    "RLS, 255 taps": ({"taps": 255, "rule": "rls"}, 4000, 4000),
    "`hum` at 500 Hz": ({"preset": "hum", "rate": 500}, 20_000, 20_000),
    "`echo` at 16 kHz, 160 a call": ({"preset": "echo", "rate": 16_000}, 160, 64_000),
}

#: Runs under either version. For each line of input it prints the nanoseconds that a sample of one output took.
WORKER = """
import json, sys, time
import numpy as np
import momentap as mt

rng, made = np.random.default_rng(0), {}
for line in sys.stdin:
    settings, size, count = json.loads(line)
    if line not in made:
        f = mt.Filter(**settings)
        x = rng.standard_normal((count, f.config.inputs))
        d = np.convolve(x[:, 0], [0.5, 0.2])[:count] + 0.01 * rng.standard_normal(count)
        d = d if f.config.x_channels else d + np.sin(np.pi / 5 * np.arange(count))
        signals = [x, np.tile(d[:, None], f.config.outputs)][not f.config.x_channels :]
        signals = [signal.squeeze().astype(f.config.dtype) for signal in signals]
        cut = [signal if size == 1 else np.split(signal, count // size) for signal in signals]
        made = {line: (f, list(zip(*cut)))}
    f, calls = made[line]
    started = time.thread_time()
    for arguments in calls:
        f.process(*arguments)
    print((time.thread_time() - started) / count / f.config.outputs * 1e9, flush=True)
"""


@contextmanager
def versions():
    """The environments in which `momentap` is the release, and this checkout."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE, "filters"], cwd=ROOT, check=True, capture_output=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield [os.environ | {"PYTHONPATH": str(Path(root, "filters"))} for root in (folder, ROOT)]


def filters():
    heading("ns a sample", "Release", "Now", "Times as fast")
    with versions() as environments, ExitStack() as stack:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        command = [sys.executable, "-c", WORKER]
        workers = [stack.enter_context(subprocess.Popen(command, env=env, **options)) for env in environments]

        def timed(worker, case):
            print(json.dumps(case), file=worker.stdin)
            return float(worker.stdout.readline())

        for name, case in CASES.items():
            # The median, since a monitor's experiments come only now and then.
            turns = [[timed(worker, case) for worker in workers] for _ in range(9)]
            before, now = (sorted(times)[4] for times in zip(*turns, strict=True))
            row(name, f"{before:,.0f}", f"{now:,.0f}", f"{before / now:.2f}")


def first_use():
    heading("First output with an empty cache, CPU seconds", "Release", "Now")
    with versions() as environments:
        for settings in ({"taps": 256}, {"preset": "echo", "rate": 16_000}):
            code = f"import time, momentap; momentap.Filter(**{settings}).process([1] * 160, [1] * 160)"
            seconds = []
            for env in environments:
                with tempfile.TemporaryDirectory() as cache:
                    command = [sys.executable, "-c", f"{code}; print(time.process_time())"]
                    seconds.append(float(subprocess.check_output(command, env=env | {"NUMBA_CACHE_DIR": cache})))
            row(settings.get("preset", "default"), *(f"{each:.1f}" for each in seconds))


if __name__ == "__main__":
    run_parts(__doc__, filters, first_use)
