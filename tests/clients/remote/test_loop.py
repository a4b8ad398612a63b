"""`output`, `update`, masks and gaps through the clients give what a local filter does, whatever breaks."""

import asyncio
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import momentap as mt
from momentap_client import connect, connect_async
from tests.filters.signals import noise, system
from tests.relay import Relay
from tests.servers import Server

X, D, H = system(12_000, 21)
DUCT = {"taps": 21, "secondary_path": [0, 0, 0.8, -0.4], "missing": "skip"}
LMS = {"taps": 21, "rule": {"name": "lms", "step": 0.004}}


def random_calls(f, local, rng):
    """Make one call of any kind on both filters, for ever."""
    config = local.config

    def signal(count, columns):
        values = noise(rng, (count, columns)).astype(config.dtype)
        values[rng.random(values.shape) < 0.01 * (config.missing == "skip")] = np.nan
        return values if columns > 1 else values[:, 0]

    while True:
        call = rng.choice(["output", "update", "process", "retune", "look"], p=[0.42, 0.42, 0.1, 0.03, 0.03])
        count = rng.integers(local.pending + 1 if call == "update" else 60)
        x, d = signal(count, config.x_channels), 0.1 * signal(count, config.d_channels)
        adapt = [True, True, False, rng.random(count) < 0.5, rng.random(d.shape) < 0.5][rng.integers(5)]
        if call == "retune":
            step = rng.choice([0.002, 0.004, None])
            f.retune(step=step), local.retune(step=step)
        elif call == "look":
            assert_array_equal(f.copy().weights, local.weights)
        elif call == "output":
            assert_array_equal(f.output(x), local.output(x), strict=True)
        elif call == "update":
            f.update(d, adapt=adapt), local.update(d, adapt=adapt)
        else:
            assert_array_equal(f.process(x, d, adapt=adapt), local.process(x, d, adapt=adapt))
        assert (f.position, f.pending) == (local.position, local.pending)
        yield


def carry_on(calls, count):
    for _ in range(count):
        next(calls)


@pytest.mark.parametrize("settings", [DUCT, LMS | {"inputs": 2, "outputs": 3}], ids=["duct", "columns"])
def test_any_calls_give_the_results_of_a_local_filter(url, name, settings):
    local = mt.Filter(**settings)
    with connect(url, name, **settings) as f:
        carry_on(random_calls(f, local, np.random.default_rng(0)), 300)
    with connect(url, name) as f:
        assert (f.position, f.pending) == (local.position, local.pending)
        carry_on(random_calls(f, local, np.random.default_rng(1)), 30)


def test_cuts_and_kill_9_in_a_loop(tmp_path):
    local = mt.Filter(**(settings := DUCT | LMS))
    with Server(tmp_path) as server, Relay(server.port) as relay, connect(relay.url, "a", timeout=120, **settings) as f:
        calls = random_calls(f, local, np.random.default_rng(0))
        for fault in [relay.cut] * 5 + [server.restart, relay.cut, server.restart]:
            carry_on(calls, 40)
            (breaking := threading.Thread(target=fault)).start()
            while breaking.is_alive():
                next(calls)
        carry_on(calls, 40)
        assert f.report() == local.report()
    assert relay.lost
    assert "Traceback" not in server.log


def test_an_update_out_of_order_is_refused_and_changes_nothing(url, name):
    with connect(url, name, **LMS) as f:
        f.output(X[:10])
        before = f.snapshot()
        for errors, cause in [(D[:11], "11 errors, but 10"), ([np.nan], r"e\[0\] is NaN"), (D, "at a time")]:
            with pytest.raises(mt.InputError, match=cause):
                f.update(errors)
            assert (f.snapshot(), f.pending) == (before, 10)
        f.update(D[:10])
        assert f.pending == 0
    with connect(url, f"{name}-hum", preset="hum", rate=1000) as f, pytest.raises(mt.InputError, match="use process"):
        f.output(X)


def test_long_calls_are_split_with_their_masks(url, name):
    local, mask = mt.Filter(**LMS), np.arange(len(X)) % 7 > 2
    with connect(url, name, **LMS) as f:
        assert_array_equal(f.process(X, D, adapt=mask), local.process(X, D, adapt=mask))
        assert_array_equal(f.output(X), local.output(X))
        assert f.output(0.5) == local.output(0.5)


def test_asyncio_calls_of_a_loop_overlap_and_keep_their_order(url, name):
    local, blocks = mt.Filter(**LMS), list(zip(X.reshape(-1, 100), 0.1 * D.reshape(-1, 100), strict=True))

    async def main():
        async with connect_async(url, name, **LMS) as f:
            return await asyncio.gather(*(call for x, e in blocks for call in (f.output(x), f.update(e))))

    expected = [result for x, e in blocks for result in (local.output(x), local.update(e))]
    assert_array_equal(asyncio.run(main())[::2], expected[::2])
