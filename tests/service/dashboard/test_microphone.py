"""The microphone page: from Chromium's fake device, and from a known room."""

from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import momentap as mt
from tests.servers import wait_for
from tests.service.dashboard.screen import field, press, readings, shown, sign_in, tile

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


ROOM = Path(__file__).with_name("room.js").read_text()


def start(page, server, script="", allowed=True):
    page.context.grant_permissions(["microphone"] if allowed else [])
    page.add_init_script(script)
    page.goto(f"{server.url}/#/microphone")
    sign_in(page)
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
    expect(page.get_by_text("Unplug any headphones")).to_be_visible()
    assert (tile(page, "Round trip").inner_text(), only_filter(server)["keep"]) == ("–", False)
    expect(page.locator("#list")).to_be_hidden()

    page.excused += ["status of 404"]
    server.http.post(details.replace("details", "reset?force=true")).raise_for_status()
    expect(page.get_by_text("Someone else has reset")).to_be_visible()
    press(page, "Start")
    expect(page.get_by_text("Listening.")).to_be_visible()

    page.get_by_role("link", name="Filters").click()
    expect(page.get_by_role("heading", name="No filters yet")).to_be_visible()
    assert page.evaluate("track.readyState") == "ended"


def test_it_identifies_a_known_room(page, server):
    start(page, server, ROOM)
    expect(page.get_by_text("Listening.")).to_be_visible()
    path = f"/v1/filters/{only_filter(server)['name']}"
    wait_for(lambda: (server.http.get(f"{path}/report").json()["reduction_db"] or 0) > 50, 120, "the room")
    press(page, "Stop")
    press(page, "Keep")
    kept = f"/v1/filters/{page.locator('.result a').inner_text()}"
    assert server.http.get(kept).json()["keep"]

    found, room = mt.Filter.restore(server.http.get(f"{kept}/snapshot").content), page.evaluate("room")
    first = int(np.correlate(found.weights, room["taps"], "valid").argmax())
    truth = np.pad(room["taps"], (first, len(found.weights) - len(room["taps"]) - first))
    assert 20 * np.log10(np.linalg.norm(found.weights - truth) / np.linalg.norm(truth)) < -40
    assert 0 <= found.report().delay + first - room["delay"] <= 128  # A loop in the graph may add one block.
    round_trip = 1000 * (found.report().delay + first) / found.config.rate  # The room's first tap is its strongest.
    expect(tile(page, "Round trip")).to_contain_text(" ms")  # The page asks again every 400 ms.
    assert float(tile(page, "Round trip").inner_text().removesuffix(" ms")) == shown(round_trip)
    expect(page.get_by_role("figure").first).to_have_accessible_name("Impulse response")
    readings(page, "Impulse response", "Home")
    start_ms = page.get_by_text("ms: ").inner_text().removeprefix("ms: ")
    assert float(start_ms) == shown(1000 * found.report().delay / found.config.rate)


@pytest.mark.parametrize(("gain", "warning"), [(0, "is silent"), (1000, "is clipping")])
def test_it_warns_of_a_useless_microphone(page, server, gain, warning):
    start(page, server, ROOM + f"room.taps = [{gain}];")
    expect(page.get_by_text(warning).first).to_be_visible()


def test_a_browser_that_plays_nothing_is_explained(page, server):
    page.excused += ["status of 404"]
    suspended = """
        window.AudioContext = class extends AudioContext {
          constructor(options) { super(options); this.suspend(); }
          async resume() {}
        };"""
    start(page, server, suspended)
    expect(page.get_by_text("The browser plays no sound")).to_be_visible()
    assert page.get_by_text("Listening.").count() == 0


def test_the_monitor_names_a_long_response_in_the_words_that_the_page_looks_for():
    x = np.random.default_rng(0).standard_normal(50_000)
    f = mt.Filter(32, mt.LMS(step=1e-3))
    f.process(x, np.convolve(x, 0.97 ** np.arange(200))[: len(x)])
    assert any("longer than the filter" in sentence for sentence in f.report().advice)


def test_a_refused_microphone_is_explained(page, server):
    start(page, server, allowed=False)
    expect(page.get_by_text("may not use the microphone")).to_be_visible()
    expect(page.get_by_role("button", name="Start")).to_be_visible()
    assert server.http.get("/v1/filters").json()["total"] == 0
