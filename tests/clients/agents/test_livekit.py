import asyncio

import numpy as np
import pytest
from livekit import agents, rtc
from livekit.agents.voice import io
from livekit.agents.voice.room_io._output import _ParticipantAudioOutput

import momentap as mt
from momentap_client.agents.livekit import cancel_echo
from tests.clients.agents.conversation import check_a_conversation, example, new_room
from tests.clients.agents.livekit_agent import RATE, Input, Output, frame_of, new_session, running
from tests.filters.duplex.test_call import Wire


@pytest.mark.parametrize("rate", [RATE, 16_000])
def test_a_conversation(rate):
    async def main():
        async with running(new_room(), rate=rate) as agent:
            await check_a_conversation(agent)

    asyncio.run(main())


class Loopback(io.AudioInput):
    """What a track would send to the room, on the clock of LiveKit's native code."""

    def __init__(self, source):
        super().__init__(label="loopback")
        self.track = rtc.LocalAudioTrack.create_audio_track("agent", source)
        self.stream = rtc.AudioStream.from_track(track=self.track, sample_rate=RATE, frame_size_ms=50)

    async def __anext__(self):
        self.last = (await anext(self.stream)).frame
        return self.last


def test_the_reference_keeps_up_with_a_real_room_output_that_pauses():
    """The sound tells its own time, in milliseconds. With no correction, each pause costs over 200."""

    async def main():
        sink = _ParticipantAudioOutput(None, sample_rate=RATE, num_channels=1, track_publish_options=None)
        sink.subscribed.set_result(None)
        sink._forwarding_task = asyncio.create_task(sink._forward_audio())
        session, wire = new_session(), Wire()
        wire.config = mt.Config.parse({"taps": 1, "rate": RATE})
        session.output.audio, session.input.audio = sink, (loopback := Loopback(sink._audio_source))
        microphone = await cancel_echo(session, wire)

        async def lead():
            for _ in range(8):
                reference = await anext(microphone)
            return reference.data[-1] - loopback.last.data[-1]

        await anext(microphone)
        await session.output.audio.capture_frame(frame_of(np.arange(9 * RATE) // (RATE // 1000) / 32768, RATE))
        leads = [await lead()]
        for _ in range(2):
            session.output.audio.pause()
            session.output.audio.pause()
            await lead()
            session.output.audio.resume()
            leads.append(await lead())
        await loopback.stream.aclose()
        await sink.aclose()
        return leads

    first, _, last = asyncio.run(main())
    assert abs(last - first) < 200


def test_a_session_without_audio_is_refused():
    async def main():
        with pytest.raises(mt.InputError, match=r"after session\.start"):
            await cancel_echo(new_session())

    asyncio.run(main())


def test_the_manuals_example():
    async def main():
        session, names = new_session(), {}
        session.input.audio, session.output.audio = Input(), Output(new_room())
        exec(example("livekit"), names)
        await names["start"](session, agents.Agent(instructions=""), agents.NOT_GIVEN)
        assert session.input.audio.label == session.output.audio.label == "momentap"
        await session.aclose()

    asyncio.run(main())
