"""What both adapters must do, on generated signals."""

import re

import numpy as np

from tests.clients.agents.room import PLAY_RATE, Room
from tests.filters.signals import db, response, speech_like
from tests.support import ROOT


def new_room(**options):
    rng = np.random.default_rng(0)
    return Room(rng, 0.7 * response(rng, PLAY_RATE // 20), seconds=30, **{"noise": 1e-4, "wander": 0} | options)


def speech(seed, seconds, rate=PLAY_RATE):
    return 0.1 * speech_like(np.random.default_rng(seed), round(seconds * rate), rate // 8)


async def removed(agent, seconds):
    return db(*await agent.listen(seconds))


async def check_a_conversation(agent):
    """Two turns, a barge-in that drops 2 s of queued sound, and a turn which that sound would put out of step."""
    await agent.listen(0.5)
    for seed in (1, 2):
        await agent.say(speech(seed, 3))
        assert await removed(agent, 3.5) > 20
        assert not agent.echo.duplex.talking
    await agent.say(speech(3, 4))
    await agent.listen(1.5)
    agent.room.talk(0.1 * np.random.default_rng(4).standard_normal(PLAY_RATE))
    assert await removed(agent, 0.5) < 6
    assert agent.echo.duplex.talking
    await agent.interrupt()
    assert agent.echo.duplex.queued == 0
    await agent.listen(1)
    await agent.say(speech(5, 3))
    assert await removed(agent, 3) > 20


def example(framework):
    """The block of docs/voice.md that imports this adapter."""
    blocks = re.findall(r"^```py\n(.*?)^```", (ROOT / "docs/voice.md").read_text(), re.MULTILINE | re.DOTALL)
    (block,) = (block for block in blocks if f"momentap_client.agents.{framework}" in block)
    return block
