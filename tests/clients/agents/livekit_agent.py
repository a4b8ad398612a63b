"""A real LiveKit session, whose audio leads to a simulated room and runs as fast as it can."""

import asyncio
from contextlib import asynccontextmanager

import numpy as np
from livekit import agents, rtc
from livekit.agents.voice import io, room_io
from livekit.agents.voice.room_io._input import _ParticipantAudioInputStream
from livekit.plugins import silero

from momentap_client.agents.livekit import cancel_echo
from tests.clients.agents.room import PLAY_RATE, from_pcm, to_pcm

RATE = room_io.AudioInputOptions.sample_rate


def frame_of(sound, rate):
    return rtc.AudioFrame(bytearray(to_pcm(sound)), rate, 1, len(sound))


def new_session():
    """With no detector of voice or of turns, a session uses no model and no service."""
    handling = {"turn_detection": "manual", "interruption": {"resume_false_interruption": False}}
    return agents.AgentSession(vad=None, turn_handling=handling)


class Input(_ParticipantAudioInputStream):
    """A room's own input, with its gain control, fed by hand in place of a track."""

    def __init__(self, rate=RATE):
        super().__init__(
            rtc.Room(), sample_rate=rate, num_channels=1, noise_cancellation=None, pre_connect_audio_handler=None
        )

    def feed(self, sound):
        for piece in sound.reshape(-1, self._sample_rate * self._frame_size_ms // 1000):
            self._process_frame(frame := frame_of(piece, self._sample_rate))
            self._data_ch.send_nowait(frame)
        return self._data_ch.qsize()


class Tap(io.AudioInput):
    """Keeps what the session reads."""

    def __init__(self, source):
        super().__init__(label="tap", source=source)
        self.heard = asyncio.Queue()

    async def __anext__(self):
        frame = await super().__anext__()
        self.heard.put_nowait(from_pcm(bytes(frame.data)))
        return frame


class Output(io.AudioOutput):
    def __init__(self, room):
        rate = room_io.AudioOutputOptions.sample_rate
        super().__init__(label="simulated", capabilities=io.AudioOutputCapabilities(pause=False), sample_rate=rate)
        self.room, self.flushed = room, asyncio.Event()

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        self.room.play(bytes(frame.data))

    def flush(self):
        super().flush()
        self.flushed.set()

    def clear_buffer(self):
        self.room.stop()
        self.finish(interrupted=True)

    def finish(self, interrupted):
        if self.flushed.is_set():
            self.flushed.clear()
            self.on_playback_finished(playback_position=0, interrupted=interrupted)


class Agent:
    def __init__(self, room, rate):
        self.room, self.rate, self.session = room, rate, new_session()
        self.session.input.audio = self.input = Input(rate)
        self.session.output.audio = self.output = Output(room)

    async def say(self, sound, rate=PLAY_RATE):
        async def bursts():
            for burst in np.array_split(sound, 7):
                yield frame_of(burst, rate)

        self.session.say("", audio=bursts())
        await self.output.flushed.wait()

    async def interrupt(self):
        await self.session.interrupt()

    async def listen(self, seconds):
        """What the microphone heard, and what the session got."""
        heard = self.room.listen(seconds, self.rate)
        clean = [await self.tap.heard.get() for _ in range(self.input.feed(heard))]
        if not self.room.playing:
            self.output.finish(interrupted=False)
        return heard, np.concatenate(clean)


@asynccontextmanager
async def running(room, filter=None, rate=RATE):
    agent = Agent(room, rate)
    await agent.session.start(agents.Agent(instructions=""))
    try:
        agent.echo = await cancel_echo(agent.session, filter)
        agent.session.input.audio = agent.tap = Tap(agent.session.input.audio)
        yield agent
    finally:
        await agent.session.aclose()


async def speaking(sound):
    """Silero's verdict on each 32 ms, at the defaults of LiveKit's plugin."""
    stream = silero.VAD.load().stream()
    for piece in np.array_split(sound, len(sound) // 1200):
        stream.push_frame(frame_of(piece, RATE))
    stream.end_input()
    verdicts = [event.speaking async for event in stream if event.type is agents.vad.VADEventType.INFERENCE_DONE]
    await stream.aclose()
    return np.array(verdicts)
