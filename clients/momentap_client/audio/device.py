"""A sound device, through PortAudio. It is loaded on use, so that nothing else needs it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from momentap.errors import InputError, MomentapError
from momentap_client.audio.duplex import Duplex

_INSTEAD = "`momentap live --simulate` works without one"


def _portaudio() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise MomentapError(
            f"live audio needs the PortAudio library ({error}). Install it: `apt install libportaudio2` on "
            f"Debian or Ubuntu, `dnf install portaudio` on Fedora, `brew install portaudio` on macOS. {_INSTEAD}"
        ) from None
    return sounddevice


def devices() -> list[dict[str, Any]]:
    """PortAudio's description of each device, with the name of its host API under "host"."""
    audio = _portaudio()
    found = [device | {"host": audio.query_hostapis(device["hostapi"])["name"]} for device in audio.query_devices()]
    if not found:
        raise MomentapError(
            "there is no sound device. Connect one, or install and start a sound server (PipeWire, PulseAudio "
            f"or JACK); a container also needs /dev/snd. {_INSTEAD}"
        )
    return found


class Device:
    """A microphone and a loudspeaker, each by a part of its name or its number, and a channel from 1."""

    def __init__(self, names: tuple[str | None, str | None], channels: tuple[int, int], rate: float | None) -> None:
        devices()
        found = [_find(*wish) for wish in zip(("input", "output"), names, channels, strict=True)]
        self._indices, self._channels = tuple(device["index"] for device in found), channels
        # Systems play a mono stream on both loudspeakers, and may mix both microphones into one.
        most = found[0]["max_input_channels"], found[1]["max_output_channels"]
        self._widths = tuple(min(max(channel, 2), limit) for channel, limit in zip(channels, most, strict=True))
        self._usual_rate = float(found[0]["default_samplerate"])
        self.rate = rate or self._usual_rate
        self.name = " → ".join(dict.fromkeys(device["name"] for device in reversed(found)))

    @contextmanager
    def running(self, duplex: Duplex) -> Iterator[None]:
        audio = _portaudio()
        microphone, loudspeaker = (channel - 1 for channel in self._channels)

        def callback(heard: Any, play: Any, frames: int, time: object, status: Any) -> None:
            play.fill(0)
            if frames:
                duplex.exchange(heard[:, microphone], play[:, loudspeaker], bool(status) and not status.priming_output)

        usual_interval = sys.getswitchinterval()
        try:
            stream = audio.Stream(self.rate, device=self._indices, channels=self._widths, callback=callback)
            # The callback needs the interpreter's lock, which a busy thread would keep for 5 ms at a time.
            sys.setswitchinterval(0.0005)
            stream.start()
        except audio.PortAudioError as error:
            hint = f"; its usual rate is {self._usual_rate:g} Hz" if self.rate != self._usual_rate else ""
            raise MomentapError(f"cannot open {self.name} at {self.rate:g} Hz: {error.args[0]}{hint}") from None
        try:
            yield
        finally:
            stream.close()
            sys.setswitchinterval(usual_interval)


def _find(kind: str, name: str | None, channel: int) -> Any:
    audio = _portaudio()
    try:
        device = _query(audio, int(name) if name and name.isdecimal() else name, kind)
    except (ValueError, OverflowError, audio.PortAudioError) as error:
        reason = " ".join(str(error).split()) if name else f"there is no default {kind} device"
        raise InputError(f"{reason}; `momentap live --list-devices` shows what there is") from None
    if not 1 <= channel <= (count := device[f"max_{kind}_channels"]):
        raise InputError(f"{device['name']} has {count} {kind} channels, so it has no channel {channel}")
    return device


def _query(audio: Any, wanted: str | int | None, kind: str) -> Any:
    """Windows lists a device once for each host API. If the name fits several, the default host API decides."""
    try:
        return audio.query_devices(wanted, kind)
    except ValueError:
        if isinstance(wanted, str):
            # sounddevice looks for the words, in their order, in the device's name followed by that of its host API.
            with suppress(ValueError):
                return audio.query_devices(f"{wanted} {audio.query_hostapis(audio.default.hostapi)['name']}", kind)
        raise
