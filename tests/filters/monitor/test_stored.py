"""What the monitor stores: format 1 opens whole, and the present format is in logical order.

`format-1.zip` holds snapshots that release 0.1.0 wrote, each with what that release said of the filter.
"""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import momentap as mt
from momentap import snapshot


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in leaves(item, f"{path}.{key}").items()}


@pytest.mark.parametrize("name", ["true-weights", "changed", "delayed"])
def test_format_1_gives_the_same_report_and_details(name):
    with zipfile.ZipFile(Path(__file__).with_name("format-1.zip")) as archive:
        f, said = mt.Filter.restore(archive.read(f"{name}.snapshot")), json.loads(archive.read(f"{name}.json"))
    now = {
        "report": f.report().model_dump(),
        "details": f.details(matrices=True).model_dump(),
        "true_weights": None if f.true_weights is None else f.true_weights.tolist(),
    }
    # Advice is worded anew, and that on timing needs a few seconds of signal, which snapshots no longer hold.
    del said["report"]["advice"]
    # The interval now also allows for an error in the noise's power.
    for end in ("low", "high"):
        assert now["report"]["misadjustment"][end] == approx(said["report"]["misadjustment"].pop(end), rel=1e-3)
    found = leaves(now)
    for path, leaf in leaves(said).items():
        assert found[path] == (approx(leaf, rel=1e-6, abs=1e-10) if isinstance(leaf, float) else leaf), path


def test_weights_are_stored_in_tap_order_and_spectra_by_rising_frequency():
    rng = np.random.default_rng(0)
    x, truth = rng.standard_normal((40_000, 2)), rng.standard_normal((4, 2))
    hum = 0.1 * np.sin(2 * np.pi * 19 / 256 * np.arange(len(x)))
    f = mt.Filter(4, mt.LMS(step=2e-3), inputs=2, true_weights=truth)
    f.process(x, sum(np.convolve(x[:, i], truth[:, i])[: len(x)] for i in range(2)) + hum)
    stored = snapshot.unpack(f.snapshot()).state
    assert np.array_equal(stored["0.monitor.truth"], truth.T)
    assert stored["0.monitor.last"] - stored["0.monitor.offsets"][0] == approx(truth.T, abs=0.01)
    assert stored["0.monitor.spectra"][0, 1, :128].argmax() == 19
    assert mt.Filter.restore(f.snapshot()).details(matrices=True) == f.details(matrices=True)


@pytest.mark.parametrize(("field", "value"), [("now", 1e9), ("point_strides", 0.5), ("frame_fill", 250), ("trim", 0)])
def test_values_that_compiled_code_cannot_run_on_are_refused(field, value):
    found = snapshot.unpack(mt.Filter(8, mt.LMS(step=2e-3)).snapshot())
    progress = found.state["0.monitor.progress"].copy()
    progress[field] = value
    with pytest.raises(mt.InputError, match="monitor is inconsistent"):
        mt.Filter.restore(snapshot.pack(found.config, found.position, found.state | {"0.monitor.progress": progress}))
