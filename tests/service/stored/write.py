"""Write the fixture of a new store format: `python -m tests.service.stored.write`."""

import shutil
import tempfile
from pathlib import Path

from momentap_service.stores.base import FORMAT
from tests.servers import Server
from tests.service.talk import LMS, Talk, frames, signals

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        samples = frames(*signals(600))
        for name in ("called", "resumable"):
            server.http.put(f"/v1/filters/{name}", json=LMS).raise_for_status()
        for index, frame in enumerate(samples):
            server.http.post(f"/v1/filters/called/process?format=f64&position={100 * index}", content=frame)
        with Talk(server, "resumable", session="s") as talk:
            talk.run(samples[:2])
            talk.ask({"type": "retune", "step": 0.05})
        server.stop()
        shutil.copy(server.store, Path(__file__).with_name(f"format-{FORMAT}.db"))
