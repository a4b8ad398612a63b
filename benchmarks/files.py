"""`momentap run` on an hour of 48 kHz audio against the library alone, on long tables, and its start-up time.

python -m benchmarks.files [--minutes 60]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

import momentap as mt
from benchmarks.measure import heading, row

RATE = 48_000
MINUTE = 60 * RATE
TABLE_ROWS = 1_000_000
FILTERS = ({"taps": 256}, {"taps": 1024}, {"preset": "echo"})


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def command(*arguments: object) -> Cost:
    """Run `momentap` from its launch to its exit."""
    line = [sys.executable, "-m", "momentap_client.cli", *map(str, arguments)]
    # A child's peak memory starts from its parent's, so a small process stands between.
    meter = "import os, sys; print(*os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2][:3])"
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-S", "-c", meter, *line], capture_output=True, text=True, check=True)
    seconds = time.perf_counter() - began
    if done.stderr:
        raise SystemExit(done.stderr)
    user, system, peak = map(float, done.stdout.splitlines()[-1].split())
    return Cost(seconds, user + system, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def signals(count: int) -> np.ndarray:
    """Noise and its echo, as columns. The echo wraps around, so that the stretch can be repeated."""
    rng = np.random.default_rng(0)
    x, response = 0.1 * rng.standard_normal(count), 0.1 * rng.standard_normal(200) * np.exp(-np.arange(200) / 40)
    d = np.fft.irfft(np.fft.rfft(x) * np.fft.rfft(response, count)) + 1e-3 * rng.standard_normal(count)
    return np.column_stack([x, d])


def library(settings: dict[str, object], minute: np.ndarray) -> float:
    """The seconds that the library takes for a minute of samples that are in memory, at best."""
    f, times = mt.Filter(rate=RATE, **settings), []
    x, d = np.ascontiguousarray(minute.T, f.config.dtype)
    for _ in range(5):
        began = time.process_time()
        f.process(x, d)
        times.append(time.process_time() - began)
    return min(times)


def audio(folder: Path, minutes: int) -> None:
    minute, paths = signals(MINUTE), [folder / "x.wav", folder / "d.wav"]
    for path, samples in zip(paths, minute.T, strict=True):
        with soundfile.SoundFile(path, "w", RATE, 1, "PCM_16") as file:
            for _ in range(minutes):
                file.write(samples)
    soundfile.write(folder / "short.wav", minute[: 5 * RATE], RATE)
    title = f"{minutes} minutes, 16-bit WAV in, float WAV out"
    heading(title, "Library, s", "`run`, s", "Share of its rate", "CPU, s", "MB")
    for settings in FILTERS:
        flags = [f"--{name}={value}" for name, value in settings.items()]
        alone = minutes * library(settings, minute)
        command("run", folder / "short.wav", *flags)  # Compiles whatever is still to be compiled.
        cost = command("run", *paths, *flags, "-o", folder / "e.wav")
        (folder / "e.wav").unlink()
        figures = f"{cost.seconds:.1f}", f"{alone / cost.seconds:.0%}", f"{cost.cpu_seconds:.1f}"
        row(f"`{' '.join(flags)}`", f"{alone:.1f}", *figures, f"{cost.megabytes:.0f}")


def others(folder: Path) -> None:
    values = signals(TABLE_ROWS)
    np.savetxt(folder / "short.csv", values[:1000], "%.7g", ",", header="x,d", comments="")
    np.savetxt(folder / "points.csv", values, "%.7g", ",", header="x,d", comments="")
    (folder / "commas.csv").write_text((folder / "points.csv").read_text().replace(",", ";").replace(".", ","))
    flags = "--taps", 256, "-o", folder / "e.csv"
    cases = {
        "`momentap --help`": ("--help",),
        "1,000 rows, CSV in and out": ("run", folder / "short.csv", *flags),
        f"{TABLE_ROWS:,} rows": ("run", folder / "points.csv", *flags),
        "The same with decimal commas": ("run", folder / "commas.csv", *flags),
    }
    heading("Best of three", "Seconds", "CPU, s", "MB")
    for name, arguments in cases.items():
        cost = min(command(*arguments) for _ in range(3))
        row(name, f"{cost.seconds:.2f}", f"{cost.cpu_seconds:.2f}", f"{cost.megabytes:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory(prefix="momentap-") as folder:
        audio(Path(folder), minutes)
        others(Path(folder))


if __name__ == "__main__":
    main()
