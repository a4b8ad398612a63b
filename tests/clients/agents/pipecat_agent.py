"""A real Pipecat pipeline, whose transport leads to a simulated room and runs as fast as it can."""

import asyncio
from contextlib import asynccontextmanager

import numpy as np
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADState
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner

from momentap_client.agents.pipecat import EchoCanceller
from tests.clients.agents.room import PLAY_RATE, from_pcm, to_pcm

RATE, FRAME = 16_000, 320
logger.disable("pipecat")


class Input(BaseInputTransport):
    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)


class Output(BaseOutputTransport):
    """Like the WebSocket transports, it sends ahead of time to a buffer at the far side."""

    def __init__(self, params, room):
        super().__init__(params)
        self.room, self.heard, self.done = room, asyncio.Queue(), asyncio.Queue()

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)
        self.done.put_nowait(frame)

    async def write_audio_frame(self, frame):
        self.room.play(frame.audio)
        return True

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.InterruptionFrame):
            self.room.stop()
            self.done.put_nowait(frame)

    async def push_frame(self, frame, *direction):
        if isinstance(frame, frames.InputAudioRawFrame):
            self.heard.put_nowait(frame.audio)
        elif isinstance(frame, frames.TTSStoppedFrame):
            self.done.put_nowait(frame)
        else:
            await super().push_frame(frame, *direction)


class Agent:
    def __init__(self, room, echo, processors):
        params = TransportParams(audio_in_enabled=True, audio_out_enabled=True, audio_in_filter=echo)
        self.echo, self.room, self.input, self.output = echo, room, Input(params), Output(params, room)
        self.worker = PipelineWorker(Pipeline([self.input, *processors, self.output]), enable_rtvi=False)

    async def send(self, *sent):
        await self.worker.queue_frames(sent)
        await self.output.done.get()

    async def say(self, sound, rate=PLAY_RATE):
        bursts = [frames.TTSAudioRawFrame(to_pcm(burst), rate, 1) for burst in np.array_split(sound, 7)]
        await self.send(*bursts, frames.TTSStoppedFrame())

    async def interrupt(self):
        await self.send(frames.InterruptionFrame())

    async def listen(self, seconds):
        """What the microphone heard, and what the pipeline got."""
        heard = self.room.listen(seconds, RATE).reshape(-1, FRAME)
        for frame in heard:
            await self.input.push_audio_frame(frames.InputAudioRawFrame(to_pcm(frame), RATE, 1))
        return heard.ravel(), np.concatenate([from_pcm(await self.output.heard.get()) for _ in heard])


@asynccontextmanager
async def running(room, filter=None, playback=True):
    echo = EchoCanceller(filter)
    agent, runner = Agent(room, echo, [echo.playback] * playback), WorkerRunner(handle_sigint=False)
    await runner.add_workers(agent.worker)
    task = asyncio.create_task(runner.run())
    try:
        await agent.output.done.get()
        yield agent
    finally:
        await agent.worker.cancel()
        await task


async def speaking(sound):
    """Silero's verdict on each 32 ms, at Pipecat's defaults."""
    detector = SileroVADAnalyzer()
    detector.set_sample_rate(RATE)
    states = [await detector.analyze_audio(to_pcm(sound[at : at + 512])) for at in range(0, len(sound), 512)]
    await detector.cleanup()
    return np.array([state in (VADState.SPEAKING, VADState.STOPPING) for state in states])
