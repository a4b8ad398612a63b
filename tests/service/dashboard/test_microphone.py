"""The microphone page: from Chromium's fake device, and from a known room."""

from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import momentap as mt
from tests.servers import wait_for
from tests.service.dashboard.screen import field, press

KEEP_TRACK = """
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wanted) => {
  const stream = await open(wanted);
  [window.track] = stream.getAudioTracks();
  return stream;
};
"""


@pytest.fixture
def server(serve):
    return serve(token="secret")


def start(page, server, script="", allowed=True):
    page.context.grant_permissions(["microphone"] if allowed else [])
    page.add_init_script(script)
    page.goto(f"{server.url}/#/microphone")
    page.locator("dialog input").fill("secret")
    press(page, "Sign in")
    field(page, "Response length").select_option("32")
    press(page, "Start")


def only_filter(server):
    [info] = server.http.get("/v1/filters").json()["filters"]
    return info


def test_it_streams_an_unprocessed_microphone_until_the_page_is_left(page, server):
    start(page, server, KEEP_TRACK)
    expect(page.get_by_text("Listening.")).to_be_visible()
    settings = page.evaluate("track.getSettings()")
    assert [settings[key] for key in ("echoCancellation", "autoGainControl", "noiseSuppression")] == [False] * 3
    details = f"/v1/filters/{only_filter(server)['name']}/details"
    wait_for(lambda: any(server.http.get(details).json()["history"]["desired_power"]), 120, "the device's beep")
    expect(page.get_by_role("figure", name="Error power").locator("canvas")).to_be_visible()

    page.get_by_role("link", name="Filters").click()
    wait_for(lambda: not only_filter(server)["streaming"])
    assert page.evaluate("track.readyState") == "ended"


def test_it_identifies_a_known_room(page, server):
    start(page, server, Path(__file__).with_name("room.js").read_text())
    expect(page.get_by_text("Listening.")).to_be_visible()
    path = f"/v1/filters/{only_filter(server)['name']}"
    wait_for(lambda: (server.http.get(f"{path}/report").json()["reduction_db"] or 0) > 50, 120, "the room")
    press(page, "Stop")
    wait_for(lambda: not only_filter(server)["streaming"])

    found, room = mt.Filter.restore(server.http.get(f"{path}/snapshot").content), page.evaluate("room")
    first = int(np.correlate(found.weights, room["taps"], "valid").argmax())
    truth = np.pad(room["taps"], (first, len(found.weights) - len(room["taps"]) - first))
    assert 20 * np.log10(np.linalg.norm(found.weights - truth) / np.linalg.norm(truth)) < -40
    assert 0 <= found.report().delay + first - room["delay"] <= 128  # A loop in the graph may add one block.


@pytest.mark.parametrize(("gain", "warning"), [(0, "is silent"), (1000, "is clipping")])
def test_it_warns_of_a_useless_microphone(page, server, gain, warning):
    start(page, server, Path(__file__).with_name("room.js").read_text() + f"room.taps = [{gain}];")
    expect(page.get_by_text(warning).first).to_be_visible()


def test_a_refused_microphone_is_explained(page, server):
    start(page, server, allowed=False)
    expect(page.get_by_text("may not use the microphone")).to_be_visible()
    expect(page.get_by_role("button", name="Start")).to_be_visible()
    assert server.http.get("/v1/filters").json()["total"] == 0
