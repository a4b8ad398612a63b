"""Echo cancellation for LiveKit Agents."""

from typing import Any

from livekit import rtc
from livekit.agents import AgentSession
from livekit.agents.voice import io

from momentap.duplex.call import Canceller, Duplex
from momentap.errors import InputError
from momentap_client.agents.call import Call

DEFAULT_RATE = 24_000
"""That of a room's audio input. The first frame tells the true one."""
DROPPED_AT_PAUSE = 0.25
"""Seconds that a room's output throws away when it pauses: its source's queue of 200 ms, and a frame of 50."""


async def cancel_echo(session: AgentSession[Any], filter: Canceller | None = None) -> "Microphone":
    """Wrap the session's audio input and output. Call it after `session.start`, and before the agent speaks.

    `filter` is a local filter or a client of the service, at the input's rate. The caller closes it.
    """
    if session.input.audio is None or session.output.audio is None:
        raise InputError("the session has no audio input or no audio output: call this after session.start")
    call = Call(filter)
    await call.open(DEFAULT_RATE)
    session.output.audio = Loudspeaker(session.output.audio, call)
    session.input.audio = microphone = Microphone(session.input.audio, call)
    return microphone


class Microphone(io.AudioInput):
    def __init__(self, source: io.AudioInput, call: Call) -> None:
        super().__init__(label="momentap", source=source)
        self._call = call

    @property
    def duplex(self) -> Duplex:
        """With `talking` and `filter`."""
        return self._call.duplex

    async def __anext__(self) -> rtc.AudioFrame:
        frame = await super().__anext__()
        clean = await self._call.capture(bytes(frame.data), frame.sample_rate, frame.num_channels)
        layout = frame.sample_rate, frame.num_channels, frame.samples_per_channel
        return rtc.AudioFrame(bytearray(clean), *layout, userdata=frame.userdata)

    def on_detached(self) -> None:
        super().on_detached()
        self._call.stop_listening()


class Loudspeaker(io.AudioOutput):
    def __init__(self, sink: io.AudioOutput, call: Call) -> None:
        capabilities = io.AudioOutputCapabilities(pause=True)
        super().__init__(label="momentap", capabilities=capabilities, next_in_chain=sink, sample_rate=sink.sample_rate)
        self._sink = self.next_in_chain or sink  # The base class may have put a proxy before it.
        self._call, self._paused = call, False

    async def capture_frame(self, frame: rtc.AudioFrame) -> None:
        await self._sink.capture_frame(frame)  # A room's output waits here until someone listens.
        await super().capture_frame(frame)
        self._call.play(bytes(frame.data), frame.sample_rate, frame.num_channels)

    def flush(self) -> None:
        super().flush()
        self._sink.flush()

    def clear_buffer(self) -> None:
        self._sink.clear_buffer()
        self._call.duplex.clear()

    def pause(self) -> None:
        super().pause()
        if self.can_pause and not self._paused:
            self._paused = True
            self._call.catch_up()
            self._call.duplex.pause()
            if _last(self).label == "RoomIO":
                self._call.duplex.drop(DROPPED_AT_PAUSE)

    def resume(self) -> None:
        super().resume()
        self._paused = False
        self._call.catch_up()
        self._call.duplex.resume()


def _last(output: io.AudioOutput) -> io.AudioOutput:
    return output if output.next_in_chain is None else _last(output.next_in_chain)
