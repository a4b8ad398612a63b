"""The cache of compiled kernels, and kernels for other processors."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import momentap
from tests.filters.signals import system
from tests.support import ROOT

FIRST_WEIGHT = """
import momentap as mt
f = mt.Filter(1, mt.LMS(step=0.25), monitor=False)
f.process(1.0, 1.0)
print("weight", f.weights[0])
"""


def run(code, **env):
    env = os.environ | {name: str(value) for name, value in env.items()}
    return subprocess.run([sys.executable, "-c", code], env=env, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout


def test_a_second_start_compiles_nothing_and_an_edited_helper_is_noticed(tmp_path):
    shutil.copytree(Path(momentap.__file__).parent, tmp_path / "momentap", ignore=shutil.ignore_patterns("__pycache__"))
    env = {"PYTHONPATH": tmp_path, "NUMBA_CACHE_DIR": tmp_path / "cache", "NUMBA_DEBUG_CACHE": 1}
    assert b"data saved" in run(FIRST_WEIGHT, **env)
    warm = run(FIRST_WEIGHT, **env)
    assert b"data saved" not in warm
    assert b"weight 0.25" in warm
    helper = tmp_path / "momentap" / "rules" / "steps.py"
    helper.write_text(helper.read_text().replace("else p.step\n", "else 2 * p.step\n"))
    assert b"weight 0.5" in run(FIRST_WEIGHT, **env)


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
