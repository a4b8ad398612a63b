import json
import os
import re
import signal
import time
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
from matplotlib.image import imread

from momentap_client.audio.simulated import SimulatedRoom
from tests.clients.cli.commands import launch
from tests.clients.jack_room import PERIOD, RATE, jack_room
from tests.clients.rooms import OTHER_ROOM, ROOM, misalignment


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    with jack_room(tmp_path_factory.mktemp("jack")) as room:
        yield room


@contextmanager
def playing(*arguments, **options):
    """`momentap live`, from the moment at which the sound starts."""
    with launch("live", *arguments, text=True, **options) as process:
        try:
            assert any("Playing" in line for line in process.stderr)
            yield process
        finally:
            process.kill()


def report_of(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return json.loads(out)


def test_a_room_is_recovered_through_a_real_device(room, tmp_path):
    room.become(ROOM, delay=RATE, noise=1e-4)
    flags = "--device", "room", "--seconds", 10, "--save-response", tmp_path / "w.wav", "--json"
    with playing(*flags, env=room.env) as process:
        report = report_of(process)
    response, rate = soundfile.read(tmp_path / "w.wav")
    error, start = misalignment(response, ROOM)
    assert (rate, response.ndim, report["position"]) == (RATE, 1, 10 * RATE)
    assert len(response) >= 1024
    assert error < -40
    assert 0 <= report["delay"] + start - RATE <= 4 * PERIOD


def test_through_a_service_it_follows_a_new_room_and_delay(room, cli_server, tmp_path):
    room.become(ROOM, noise=1e-4)
    flags = "--device", "room", "--seconds", 10, "--save-response", tmp_path / "w.npy", "--json"
    with playing(*flags, "--server", cli_server.url, env=room.env) as process:
        time.sleep(3)
        room.become(OTHER_ROOM, delay=5000, noise=1e-4)
        assert report_of(process)["delay"] > 4000
    assert misalignment(np.load(tmp_path / "w.npy"), OTHER_ROOM)[0] < -40


def test_devices_are_listed_and_a_wrong_choice_is_named(room):
    for flags, status, text in [
        ("--list-devices", 0, "room"),
        ("--device nonesuch", 1, "--list-devices"),
        ("--device room --input-channel 2", 1, "no channel 2"),
        ("--device room --rate 44100 --seconds 1", 1, "its usual rate is 16000 Hz"),
    ]:
        with launch("live", *flags.split(), env=room.env, text=True) as process:
            assert text in "".join(process.communicate())
        assert process.returncode == status


def test_ctrl_c_ends_the_terminal_view_and_still_saves(tmp_path):
    flags = "--simulate", "--save-response", tmp_path / "w.npy", "--plot", tmp_path / "w.png", "--json"
    with playing(*flags, "--seconds", 30, env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm"}) as process:
        assert any(re.search(r"[3-9]\.\d s, 0 xruns", line) for line in process.stderr)
        process.send_signal(signal.SIGINT)
        report = report_of(process)
    simulated = SimulatedRoom(None)
    error, start = misalignment(np.load(tmp_path / "w.npy"), simulated.response)
    assert error < -30
    assert report["delay"] + start == pytest.approx(simulated.delay, abs=0.02 * simulated.rate)
    assert imread(tmp_path / "w.png").std() > 0.05


def test_without_portaudio_it_says_what_to_install(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import ctypes.util\nctypes.util.find_library = lambda name: None\n")
    with launch("live", env=os.environ | {"PYTHONPATH": str(tmp_path)}, text=True) as process:
        (message,) = process.communicate()[1].splitlines()
    assert "libportaudio2" in message
    assert "--simulate" in message


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--level 6", "from -100 to 0"),
        ("--rate 10", "--rate must be"),
        ("--signal violet", "white or pink or a file"),
        ("--save-response w.doc", "cannot tell what to write"),
        ("--save-response nowhere/w.npy", "does not exist"),
        ("--preset hum", "makes its own x"),
    ],
)
def test_a_mistake_is_refused_before_anything_plays(momentap, flags, cause):
    (message,) = momentap(f"live --simulate {flags}", status=1).err.splitlines()
    assert cause in message
