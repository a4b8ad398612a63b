"""How well 10 s of `momentap live` recovers a known 300-tap room through a real PortAudio device, on JACK.

python -m benchmarks.live
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.measure import heading, row
from tests.clients.cli.commands import launch
from tests.clients.jack_room import RATE, jack_room
from tests.clients.rooms import OTHER_ROOM, ROOM, misalignment
from tests.servers import Server

NOISE = 1e-4  # 48 dB below what the microphone hears of the test signal.
# For each case: the signal, then (response, delay) at the start and from 5 s on.
CASES = {
    "No added delay": ("white", (ROOM, 0), (ROOM, 0)),
    "1.9 s of delay": ("white", (ROOM, int(1.9 * RATE)), (ROOM, int(1.9 * RATE))),
    "The room changes at 5 s": ("white", (ROOM, 0), (OTHER_ROOM, 0)),
    "The delay grows by 130 ms at 5 s": ("white", (ROOM, 0), (ROOM, int(0.13 * RATE))),
    "Pink noise": ("pink", (ROOM, 0), (ROOM, 0)),
}


def main() -> None:
    with tempfile.TemporaryDirectory() as name, jack_room(folder := Path(name)) as room, Server(folder) as server:
        heading("Misalignment, dB", "Locally", "Through the service")
        for case, (signal, before, after) in CASES.items():
            figures = []
            for place in ([], ["--server", server.url]):
                room.become(*before, NOISE)
                flags = "--device", "room", "--signal", signal, "--seconds", 10, "--save-response", folder / "w.npy"
                with launch("live", *flags, *place, env=room.env, text=True, stdout=subprocess.DEVNULL) as process:
                    if any("Playing" in line for line in process.stderr):
                        time.sleep(5)
                        room.become(*after, NOISE)
                    process.communicate()
                if process.returncode:
                    raise SystemExit(f"momentap live failed on: {case}")
                figures.append(f"{misalignment(np.load(folder / 'w.npy'), after[0])[0]:.0f}")
            row(case, *figures)


if __name__ == "__main__":
    main()
