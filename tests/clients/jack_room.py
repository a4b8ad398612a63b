"""A real PortAudio device without hardware: a JACK server with a client that plays the part of a room.

Run as a program, it is that client. Each line on its standard input names a file with the next response.
"""

import os
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager

import numpy as np

from tests.support import ROOT, program

RATE, PERIOD = 16_000, 160
_HISTORY = 3 * RATE


class Room:
    def __init__(self, folder, client, env):
        self._folder, self._client, self.env = folder, client, env

    def become(self, response, delay=0, noise=0.0):
        """From now on, answer with this response, `delay` samples late."""
        np.savez(self._folder / "room.npz", response=response, delay=delay, noise=noise)
        print(self._folder / "room.npz", file=self._client.stdin, flush=True)
        assert self._client.stdout.readline() == "changed\n"


@contextmanager
def jack_room(folder):
    """Start the server and the room. Programs find the device "room" if they are given `Room.env`."""
    name = f"momentap-{uuid.uuid4().hex[:8]}"
    env = os.environ | {"JACK_DEFAULT_SERVER": name, "JACK_NO_START_SERVER": "1", "JACK_NO_AUDIO_RESERVATION": "1"}
    quiet = {"env": env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with ExitStack() as stack:
        # -S makes the server wait for its clients, so that a busy machine loses no period.
        flags = ["-n", name, "-r", "-S", "-t", "5000", "-d", "dummy", "-r", str(RATE), "-p", str(PERIOD)]
        server = stack.enter_context(subprocess.Popen([program("jackd"), *flags], **quiet))
        stack.callback(server.terminate)
        subprocess.run([program("jack_wait"), "-w", "-t", "60"], check=True, **quiet)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        client = stack.enter_context(subprocess.Popen([sys.executable, "-m", __name__], cwd=ROOT, **quiet | pipes))
        yield Room(folder, client, env)


def _play_the_room():
    import jack

    client = jack.Client("room", no_start_server=True)
    loudspeaker, microphone = client.inports.register("in"), client.outports.register("out")
    played, rng, room = np.zeros(_HISTORY), np.random.default_rng(0), (np.zeros(1), 0, 0.0)

    @client.set_process_callback
    def _(frames):
        response, delay, noise = room
        played[:-frames], played[-frames:] = played[frames:], loudspeaker.get_array()
        audible = played[_HISTORY - delay - frames - len(response) + 1 : _HISTORY - delay]
        heard = np.convolve(audible, response, "valid") + noise * rng.standard_normal(frames)
        microphone.get_array()[:] = np.clip(heard, -1, 1)

    with client:
        for line in sys.stdin:
            with np.load(line.strip()) as given:
                room = given["response"], int(given["delay"]), float(given["noise"])
            print("changed", flush=True)


if __name__ == "__main__":
    _play_the_room()
