"""The JavaScript module under Node. tests/writers.py also takes it through kills and cut connections."""

import os
import subprocess
from pathlib import Path

import momentap as mt
from momentap_service.server import running
from momentap_service.settings import Settings
from tests.writers import CONFIG, node

TOKEN = "sésame, ouvre/toi="


def test_its_own_suite_passes_against_a_service(tmp_path):
    settings = Settings(port=0, store=str(tmp_path / "filters.db"), token=TOKEN, max_message_bytes=1 << 16)
    mt.Filter(**CONFIG).process(0, 0)  # Compiles, which would outlast the suite's short timeouts.
    with running(settings) as url:
        env = os.environ | {"SERVICE": url, "MOMENTAP_TOKEN": TOKEN}
        command = [*node(), Path(__file__).with_name("momentap.test.js")]
        ended = subprocess.run(command, env=env, capture_output=True, text=True, timeout=200)
    assert ended.returncode == 0, ended.stdout + ended.stderr
