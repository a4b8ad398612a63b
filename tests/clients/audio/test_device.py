"""sounddevice itself, over a made-up PortAudio with the devices of a Windows machine."""

from types import SimpleNamespace

import numpy as np
import pytest

from momentap import InputError
from momentap_client.audio import device
from momentap_client.audio.duplex import Duplex

HOSTS = "MME", "Windows DirectSound", "Windows WASAPI"
DEVICES = [(name, host) for host in range(3) for name in ("Scarlett 4i4", "Realtek Audio", "USB Audio")]


@pytest.fixture
def streams(monkeypatch):
    """The streams that are opened."""
    audio, opened = device._portaudio(), []
    usual = {"max_input_channels": 4, "max_output_channels": 4, "default_samplerate": 1000}
    listed = [{"name": name, "hostapi": host, "index": at} | usual for at, (name, host) in enumerate(DEVICES)]

    def query_devices(wanted=None, kind=None):
        return listed if wanted is None else listed[audio._get_device_id(wanted, kind, raise_on_error=True)]

    def stream(rate, **options):
        opened.append(SimpleNamespace(start=list, close=list, **options))
        return opened[-1]

    monkeypatch.setattr(audio, "query_devices", query_devices)
    monkeypatch.setattr(audio, "query_hostapis", lambda index: {"name": HOSTS[index]})
    monkeypatch.setattr(audio, "default", SimpleNamespace(hostapi=0))
    monkeypatch.setattr(audio, "Stream", stream)
    return opened


@pytest.mark.parametrize(("channel", "width"), [(1, 2), (2, 2), (3, 3)])
def test_only_the_chosen_channel_plays_and_the_stream_is_never_mono(streams, channel, width):
    duplex = Duplex(np.ones(100), 1000)
    with device.Device(("Scarlett",) * 2, (channel, channel), None).running(duplex):
        assert streams[0].channels == (width, width)
        heard, play = np.tile(np.arange(1.0, width + 1), (50, 1)), np.ones((50, width))
        streams[0].callback(heard, play, 50, None, None)
    assert np.flatnonzero(play.any(axis=0)).tolist() == [channel - 1]
    assert set(duplex.take(50)[1]) == {channel}


@pytest.mark.parametrize(("name", "index"), [("realtek", 1), ("realtek wasapi", 7)])
def test_a_device_that_each_host_api_lists_is_one_device(streams, name, index):
    with device.Device((name, name), (1, 1), None).running(Duplex(np.ones(100), 1000)):
        assert streams[0].device == (index, index)


def test_a_name_that_fits_two_devices_is_still_refused(streams):
    with pytest.raises(InputError, match="Multiple input devices"):
        device.Device(("audio", "audio"), (1, 1), None)
