"""Echo cancellation for Pipecat."""

from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.frames.frames import FilterControlFrame, FilterEnableFrame, Frame, InterruptionFrame, OutputAudioRawFrame
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from momentap.duplex.call import Canceller, Duplex
from momentap_client.agents.call import Call


class EchoCanceller(BaseAudioFilter):
    """Give it to the transport as `audio_in_filter`, and put its `playback` just before `transport.output()`.

    `filter` is a local filter or a client of the service, at the transport's input rate. The caller closes it.
    """

    def __init__(self, filter: Canceller | None = None) -> None:
        self._call, self._enabled = Call(filter), True
        self.playback = Playback(self._call)

    @property
    def duplex(self) -> Duplex:
        """With `talking` and `filter`, once the pipeline has started."""
        return self._call.duplex

    async def start(self, sample_rate: int) -> None:
        self._rate = sample_rate
        await self._call.open(sample_rate)

    async def stop(self) -> None:
        """There is nothing to release."""

    async def process_frame(self, frame: FilterControlFrame) -> None:
        if isinstance(frame, FilterEnableFrame):
            self._enabled = frame.enable

    async def filter(self, audio: bytes) -> bytes:
        if self.playback.next is None:
            self._call.fail("the canceller's `playback` is not in the pipeline: put it before transport.output()")
        # It runs even when disabled, to stay in step with the loudspeaker.
        clean = await self._call.capture(audio, self._rate)
        return clean if self._enabled else audio


class Playback(FrameProcessor):
    """Notes the sound that passes it.

    It belongs before the output, because a WebRTC transport lets each frame through only once it has been sent, and
    any jitter of the microphone's frames would then put gaps in the reference.
    """

    def __init__(self, call: Call) -> None:
        super().__init__(enable_direct_mode=True)
        self._call = call

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, InterruptionFrame):
            self._call.duplex.clear()
        elif (
            isinstance(frame, OutputAudioRawFrame)
            and direction is FrameDirection.DOWNSTREAM
            and frame.transport_destination is None
        ):
            self._call.play(frame.audio, frame.sample_rate, frame.num_channels, frame.interruptible)
        await self.push_frame(frame, direction)
