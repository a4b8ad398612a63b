"""Rules that are written outside the package."""

import math
import os
import subprocess
import sys
from unittest import mock

import httpx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import momentap as mt
from momentap.rules import RULES
from tests.filters.signals import system
from tests.servers import Server

X, D, _ = system(3000, 5)


@pytest.fixture(autouse=True)
def leave_no_rule_behind():
    with mock.patch.dict(RULES._outside):
        yield


def literal(taps, choose):
    w, m, errors = np.zeros(taps), np.zeros(taps), []
    for u, d in zip(np.lib.stride_tricks.sliding_window_view(np.pad(X, (taps - 1, 0)), taps)[:, ::-1], D, strict=True):
        errors.append(d - w @ u)
        gain, momentum, decay = choose(errors[-1], u, m)
        m = momentum * m + gain * u
        w = decay * w + m
    return errors


def soften(value):
    return math.tanh(value)


@pytest.mark.parametrize("taps", [5, 700])
def test_a_subclass_runs_its_own_update_with_all_that_its_parent_never_needed(taps):
    class Soft(mt.LMS):
        @staticmethod
        def update(p, sample, control):
            if sample.energy == 0:
                return mt.Update(0, 0)
            gain = p.step * (soften(sample.error) - sample.momentum_output) / (1 + sample.energy)
            return mt.Update(p.step, gain, momentum=0.5, decay=0.9999)

    f = mt.Filter(taps, Soft(step=0.1))
    expected = literal(taps, lambda e, u, m: (0.1 * (math.tanh(e) - u @ m) / (1 + u @ u), 0.5, 0.9999))
    assert_allclose(f.process(X, D)[1], expected, rtol=0, atol=1e-11)
    f.retune(step=0.05)
    assert mt.Filter.restore(f.snapshot()).config.rule == Soft(step=0.05)
    assert f.config.rule.name == "soft"


def test_a_cell_that_is_run_again_takes_effect_and_leaves_older_filters_alone():
    cell = (
        "class Cell(mt.SampleRule):\n mu: float = 0.1\n def update(p, s, c): return mt.Update(1, {} * p.mu * s.error)"
    )
    rules = []
    for factor in (1, 2):
        exec(cell.format(factor), names := {"mt": mt, "__name__": "__main__"})
        rules.append(names["Cell"]())
    filters = [mt.Filter(1, rule, monitor=False) for rule in rules]
    for f in filters:
        f.retune(mu=0.25)
        f.process(1.0, 1.0)
    assert [f.weights[0] for f in filters] == [0.25, 0.5]


def test_the_checks_catch_a_rule_that_does_not_learn():
    class Idle(mt.SampleRule):
        @staticmethod
        def update(p, sample, control):
            return mt.Update(0.0, 0.0)

    with pytest.raises(AssertionError, match="the_weights_approach_the_response in float64"):
        mt.checks.check_rule(Idle(), dtypes=["float64"])


def test_mistakes_are_named():
    with pytest.raises(mt.InputError, match="'lms' is a built-in rule"):
        type("LMS", (mt.SampleRule,), {"__module__": "mine"})
    with pytest.raises(mt.InputError, match="no engine would run"):
        type("Mine", (mt.RLS,), {"__module__": "mine", "update": lambda p, sample, control: None})

    class Misspelt(mt.SampleRule):
        @staticmethod
        def update(p, sample, control):
            return mt.Update(1.0, sample.eror)

    with pytest.raises(mt.InputError, match=r"(?s)cannot be compiled.*eror"):
        mt.Filter(4, Misspelt())


def test_the_service_runs_an_installed_rule_and_no_other(tmp_path):
    source = "import momentap as mt\nclass {}(mt.SampleRule):\n def update(p, s, c): return mt.Update(1, s.error / 4)\n"
    (tmp_path / "installed.py").write_text(source.format("Installed"))
    (tmp_path / "stray.py").write_text(source.format("Stray"))
    (info := tmp_path / "installed-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: installed\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[momentap.rules]\ninstalled = installed\n")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with mock.patch.dict(os.environ, PYTHONPATH=path), Server(tmp_path) as server:
        code = "import sys, stray, momentap as mt; sys.stdout.buffer.write(mt.Filter(1, 'stray').snapshot())"
        stray = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
        with httpx.Client(base_url=f"http://127.0.0.1:{server.port}/v1/filters", timeout=120) as http:
            assert http.put("/a", json={"taps": 1, "rule": "installed"}).status_code == 201
            assert http.post("/a/process", json={"x": [1, 1], "d": [1, 1]}).json()["y"] == [0, 0.25]
            refusals = http.put("/b", json={"taps": 1, "rule": "stray"}), http.put("/c/snapshot", content=stray)
    assert all(answer.status_code == 422 and "unknown rule 'stray'" in answer.text for answer in refusals)
