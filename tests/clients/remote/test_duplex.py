"""Duplex over a filter in a service."""

import asyncio

import numpy as np
import pytest

import momentap as mt
from momentap_client import connect, connect_async
from tests.filters.echoes import RATE, scene

SETTINGS = {"preset": "echo", "rate": RATE}


async def converse(f):
    x, d, talker = scene(0, 2)
    call = mt.Duplex(f, play_rate=24_000)
    call.play(x)
    call.skip(0.1)
    frames = np.rint(32768 * (d + talker)).astype("<i2").reshape(-1, 320)
    return [(await call.capture_async(frame.tobytes()), call.talking) for frame in frames]


def test_both_clients_give_what_a_local_filter_gives(url, name):
    async def remotely():
        async with connect_async(url, name + "-async", **SETTINGS) as f:
            with pytest.raises(mt.InputError, match="capture_async"):
                mt.Duplex(f).capture(b"")
            return await converse(f)

    local = asyncio.run(converse(mt.Filter(**SETTINGS)))
    with connect(url, name, **SETTINGS) as f:
        assert asyncio.run(converse(f)) == local
    assert asyncio.run(remotely()) == local
