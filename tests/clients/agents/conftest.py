"""The adapters' tests need the frameworks, which `.ci/voice` installs. `make test` runs without them."""

from importlib.metadata import distributions

import pytest

from tests.clients.agents.room import stopped_clock

FRAMEWORKS = {"pipecat-ai": "test_pipecat.py", "livekit-plugins-silero": "test_livekit.py"}
collect_ignore = [tests for package, tests in FRAMEWORKS.items() if not any(distributions(name=package))]


@pytest.fixture(autouse=True)
def simulated_time():
    with stopped_clock():
        yield
