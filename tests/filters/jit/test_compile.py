"""The cache of compiled kernels, and kernels for other processors."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import momentap
from momentap.jit import cache
from momentap.jit.compile import kernel
from tests.filters.signals import system
from tests.support import ROOT

FIRST_WEIGHT = """
import momentap as mt
from numba.core.event import install_recorder
with install_recorder("numba:compile") as events:
    f = mt.Filter(1, mt.LMS(step=0.25), monitor=False)
f.process(1.0, 1.0)
print("compiled" * bool(events.buffer), f.weights[0])
"""


def run(code, **env):
    env = os.environ | {name: str(value) for name, value in env.items()}
    return subprocess.run([sys.executable, "-c", code], env=env, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout


def test_the_cache_is_used_survives_damage_and_notices_an_edited_helper(tmp_path):
    shutil.copytree(Path(momentap.__file__).parent, tmp_path / "momentap", ignore=shutil.ignore_patterns("__pycache__"))
    env = {"PYTHONPATH": tmp_path, "NUMBA_CACHE_DIR": tmp_path}
    assert run(FIRST_WEIGHT, **env).split() == [b"compiled", b"0.25"]
    assert run(FIRST_WEIGHT, **env).split() == [b"0.25"]
    for entry, length in zip(sorted(tmp_path.glob("momentap/feed*.kernel")), (0, 1000), strict=True):
        entry.write_bytes(entry.read_bytes()[:length])
    helper = tmp_path / "momentap" / "rules" / "steps.py"
    helper.write_text(helper.read_text().replace("else p.step\n", "else 2 * p.step\n"))
    assert run(FIRST_WEIGHT, **env).split() == [b"compiled", b"0.5"]


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(cache, "folders", lambda: [tmp_path / "file" / "below"])
    assert kernel(lambda value: value + 1)(1) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_child_that_is_forked_while_a_thread_compiles_can_compile(tmp_path):
    code = """
import os, signal, threading, time
from numba.core.compiler_lock import global_compiler_lock
from momentap.jit.compile import kernel
def compile_slowly():
    with global_compiler_lock:
        started.set()
        time.sleep(0.3)
started = threading.Event()
threading.Thread(target=compile_slowly).start()
started.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(kernel(lambda value: value + 1)(6))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run(code, NUMBA_CACHE_DIR=tmp_path).split() == [b"7"]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the features are those of x86")
@pytest.mark.parametrize(
    ("name", "features", "width"), [("haswell", "+avx,+avx2,+fma", 32), ("x86-64", "", 16)], ids=["AVX2", "128 bits"]
)
def test_narrower_vectors_continue_a_snapshot_from_this_processor(name, features, width, tmp_path):
    x, d, _ = system(6000, 1001)
    f = momentap.Filter(1001, momentap.Momentum(step=1e-5), monitor=False)
    f.process(x[:3001], d[:3001])
    (tmp_path / "before").write_bytes(f.snapshot())
    f.process(x[3001:], d[3001:])
    (tmp_path / "after").write_bytes(f.snapshot())
    code = f"""
from pathlib import Path
import momentap as mt
from momentap.jit.vectors import WIDTH
from tests.filters.signals import system
x, d, _ = system(6000, 1001)
f, expected = (mt.Filter.restore(Path({str(tmp_path)!r}, name).read_bytes()) for name in ("before", "after"))
f.process(x[3001:], d[3001:])
print(WIDTH, abs(f.weights - expected.weights).max())
"""
    seen, gap = run(code, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features).split()
    assert int(seen) == width
    assert float(gap) < 1e-12
