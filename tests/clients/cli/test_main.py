"""What all commands share."""

import json
import os

import numpy as np

from tests.clients.cli.commands import launch


def finished(*arguments, **variables):
    with launch(*arguments, env=os.environ | variables) as process:
        out, err = process.communicate()
    assert process.returncode == 0, err
    return out, err


def test_output_in_an_encoding_without_greek_letters_does_not_crash(tmp_path):
    np.save(path := tmp_path / "γ.npy", np.random.default_rng(0).standard_normal((500, 2)))
    assert b"--step" in finished("run", "--help", PYTHONIOENCODING="cp1252")[0]
    assert b"?.npy" in finished("run", path, "--taps", 4, "--step", 0.1, PYTHONIOENCODING="cp1252")[0]
    out, _ = finished("run", path, "--taps", 4, "--step", 0.1, "--json", PYTHONIOENCODING="utf-16")
    assert json.loads(out.decode())["position"] == 500


def test_it_says_once_that_it_compiles_and_not_when_the_cache_serves(tmp_path):
    """The command is a stand-in with one small kernel, since a filter's take many seconds to compile."""
    (tmp_path / "sitecustomize.py").write_text(
        "from momentap.jit.compile import kernel\n"
        "from momentap_client.cli import serve\n"
        "def less_one(value): return value - 1\n"
        "serve.run = lambda args, compiled=kernel(less_one): compiled(compiled(2) + 0.0)\n"
    )
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    said = [finished("serve", PYTHONPATH=path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))[1] for _ in range(2)]
    assert [each.count(b"Compiling") for each in said] == [1, 0]
