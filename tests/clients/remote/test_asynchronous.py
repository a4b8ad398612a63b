import asyncio

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import momentap as mt
from momentap_client import connect_async
from momentap_client.remote.session import WINDOW_MESSAGES
from tests.filters.signals import system
from tests.writers import CONFIG

X, D, _ = system(20_000, 32)
FRAMES = list(zip(np.split(X, 400), np.split(D, 400), strict=True))


def test_calls_take_effect_in_the_order_in_which_they_start(url, name):
    local = mt.Filter(**CONFIG)
    first = local.process(X, D)
    weights = local.weights
    local.retune(step=0.001)

    async def main():
        async with connect_async(url, name, **CONFIG) as f:
            return await asyncio.gather(f.process(X, D), f.weights(), f.retune(step=0.001), f.process(X, D))

    for ours, expected in zip(asyncio.run(main()), [first, weights, None, local.process(X, D)], strict=True):
        assert_array_equal(ours, expected)


def test_a_failed_call_spoils_none_of_those_behind_it(url, name):
    calls = [(x * 1e4, d, True) if n % 50 == 7 else (x, d, n % 3 > 0) for n, (x, d) in enumerate(FRAMES)]

    async def main():
        async with connect_async(url, name, **CONFIG) as f:
            futures = [await f.submit(x, d, adapt=adapt) for x, d, adapt in calls]
            return await asyncio.gather(*futures, return_exceptions=True)

    local, outcomes = mt.Filter(**CONFIG), asyncio.run(main())
    assert sum(isinstance(outcome, mt.DivergenceError) for outcome in outcomes) == 8
    for (x, d, adapt), outcome in zip(calls, outcomes, strict=True):
        if not isinstance(outcome, mt.DivergenceError):
            assert_array_equal(outcome, local.process(x, d, adapt=adapt))


def test_the_window_holds_a_producer_back(relay, name):
    async def main():
        async with connect_async(relay.url, name, **CONFIG) as f:
            futures = [await f.submit(*FRAMES[0])]
            await f.save()
            relay.silence()
            futures += [await f.submit(*frame) for frame in FRAMES[1 : 1 + WINDOW_MESSAGES]]
            one_more = asyncio.create_task(f.submit(*FRAMES[len(futures)]))
            assert not (await asyncio.wait([one_more], timeout=0.2))[0]
            relay.cut(0)
            return await asyncio.gather(*futures, await one_more)

    e = np.concatenate([e for _, e in asyncio.run(main())])
    assert_array_equal(e, mt.Filter(**CONFIG).process(X, D)[1][: len(e)])


def test_a_cancelled_call_stops_at_a_position_that_the_client_knows(relay, name):
    x, d, local = np.tile(X, 10), np.tile(D, 10), mt.Filter(**CONFIG)

    async def main():
        f = await connect_async(relay.url, name, **CONFIG)
        call = asyncio.create_task(f.process(x, d))
        while not f.position:
            await asyncio.sleep(0)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        await f.refresh()
        assert f.position < len(x)
        local.process(x[: f.position], d[: f.position])
        assert_array_equal(await f.process(X, D), local.process(X, D))
        await f.close()

    asyncio.run(main())
