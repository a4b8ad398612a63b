import asyncio

import numpy as np
import pytest
from pipecat.frames import frames
from pipecat.processors.filters.identity_filter import IdentityFilter
from pipecat.transports.base_input import BaseInputTransport

from momentap_client import connect_async
from momentap_service.server import running as serving
from momentap_service.settings import Settings
from tests.clients.agents.conversation import check_a_conversation, example, new_room, removed, speech
from tests.clients.agents.pipecat_agent import RATE, running
from tests.clients.agents.room import PLAY_RATE, to_pcm


def converse(script, room=None, **options):
    async def main():
        async with running(room or new_room(), **options) as agent:
            await script(agent)

    asyncio.run(main())


@pytest.mark.parametrize("line", [False, True], ids=["wideband", "telephone"])
def test_a_conversation(line):
    converse(check_a_conversation, new_room(line=line))


def test_a_conversation_through_a_service(tmp_path):
    async def main(url):
        async with (
            connect_async(url, "call", preset="voice", rate=RATE, keep=False) as f,
            running(new_room(), f) as agent,
        ):
            await check_a_conversation(agent)
            assert f.position > 10 * RATE

    with serving(Settings(port=0, store=str(tmp_path / "filters.db"), token=None)) as url:
        asyncio.run(main(url))


def test_speech_at_another_rate_than_the_transports_and_a_switch_that_keeps_its_place():
    async def script(agent):
        await agent.say(speech(1, 6, 22_050), 22_050)
        await agent.listen(2)
        await agent.echo.process_frame(frames.FilterEnableFrame(False))
        heard, clean = await agent.listen(1)
        assert abs(heard - clean).max() <= 2**-16
        await agent.echo.process_frame(frames.FilterEnableFrame(True))
        assert await removed(agent, 3) > 20

    converse(script)


def test_only_what_the_loudspeaker_will_play_stays_queued():
    async def script(agent):
        notice, reply, elsewhere = (frames.TTSAudioRawFrame(to_pcm(np.zeros(PLAY_RATE)), PLAY_RATE, 1) for _ in "abc")
        notice.interruptible, elsewhere.transport_destination = False, "music"
        await agent.listen(0.1)
        await agent.send(notice, reply, elsewhere, frames.TTSStoppedFrame())
        assert agent.echo.duplex.queued == 2
        await agent.interrupt()
        assert agent.echo.duplex.queued == 1

    converse(script)


def test_a_pipeline_without_the_playback_processor_is_told_so(caplog):
    converse(lambda agent: agent.listen(0.1), playback=False)
    assert "`playback` is not in the pipeline" in caplog.text


def test_the_manuals_example():
    class Transport:
        def __init__(self, params):
            self.input, self.output = lambda: BaseInputTransport(params), IdentityFilter

    names = {"Transport": Transport, **{name: IdentityFilter() for name in ("stt", "user", "llm", "tts")}}
    exec(example("pipecat"), names)
    assert names["echo"].playback.previous is names["tts"]
