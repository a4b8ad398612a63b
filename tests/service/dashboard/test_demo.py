"""`momentap demo`, in a terminal and in the browser."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import httpx
import numpy as np
import pytest
from playwright.sync_api import expect

import momentap as mt
from momentap_client.cli import COMPILING, main
from momentap_client.demo.race import RULES
from momentap_client.demo.room import COLOUR, NOISE_DB, RATE, TAPS, Room
from tests.servers import wait_for
from tests.service.dashboard.screen import press, readings

NAMES = ["lms", "momentum", "adaptive_momentum"]


@contextmanager
def demo(folder, *flags, **variables):
    """The running command and its address. It has no display, and `folder` for its home and temporary files."""
    hidden = ("MOMENTAP_", "DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    env = {key: value for key, value in os.environ.items() if not key.startswith(hidden)}
    env |= {"TMPDIR": str(folder), "XDG_DATA_HOME": str(folder), "COLUMNS": "100"} | variables
    command = [sys.executable, "-m", "momentap_client.cli", "demo", *flags]
    with subprocess.Popen(command, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            yield process, process.stdout.readline().removeprefix("Dashboard: ").strip()
        finally:
            process.kill()


def summary(process):
    out, err = process.communicate(timeout=200)
    assert (process.returncode, err.replace(f"{COMPILING}\n", "")) == (0, "")
    rows = [line.split() for line in out[out.index("Misadjustment") :].splitlines()]
    return {row[0]: row[1:] for row in rows if row and row[0] in NAMES}


def test_it_meets_the_prediction_on_a_free_port_and_leaves_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        own = {"MOMENTAP_PORT": port, "MOMENTAP_STORE": str(tmp_path / "mine.db")}
        with demo(tmp_path, "--seconds", "8", **own) as (process, url):
            assert not url.endswith(f":{port}/")
            rows = summary(process)
    # The small-step formulas: μ_eff·tr R/2, and boost·taps/(2t), where t stops at memory + 8·taps + 32.
    t = 17_056
    boost = 1.25 + 2 * 256 * 128 / (t + 256 * 128)
    for name, expected in zip(NAMES, (3e-4 * 64, 6e-4 * 64, 64 * boost / t), strict=True):
        state, measured, _, predicted, _ = rows[name]
        assert state == "steady"
        assert (float(measured), float(predicted)) == pytest.approx((expected, expected), rel=0.2)
    assert list(tmp_path.iterdir()) == []


def test_the_race_in_the_browser_survives_its_visitor(page, tmp_path):
    page.excused += ["status of 404"]
    opener = f"{sys.executable} -c \"import sys; open('{tmp_path}/opened', 'w').write(sys.argv[1])\" %s"
    with (
        demo(tmp_path, "--port", "0", BROWSER=opener) as (process, url),
        httpx.Client(base_url=url, trust_env=False) as http,
    ):
        page.goto(url)
        expect(page.locator("tbody th")).to_have_text(NAMES)
        expect(page.locator("tbody .badge")).to_have_text(["steady"] * 3)
        assert (tmp_path / "opened").read_text() == url.rstrip("/")

        def weights(kind):
            return np.array(http.get(f"v1/filters/momentum/{kind}").json()["weights"])

        old = weights("true-weights")
        press(page, "Change the room")
        wait_for(lambda: np.linalg.norm(weights("weights") - old) > 0.5, what="the new room")
        wait_for(lambda: np.linalg.norm(weights("weights") - weights("true-weights")) < 0.1, what="momentum to follow")

        http.post("v1/filters/momentum/reset?force=true").raise_for_status()
        wait_for(lambda: http.get("v1/filters/momentum").json()["position"], what="momentum to carry on")
        [join] = wait_for(lambda: http.get("v1/demo").json()["joins"]["momentum"])
        assert join["position"] == 0 and join["behind"] > 2 * RATE
        wait_for(lambda: readings(page, "Error power", "Home").get("momentum") == [], what="its curve to start later")
        assert readings(page, "Error power", "Home")["lms"]
        http.patch("v1/filters/lms", json={"step": 1}).raise_for_status()
        http.delete("v1/filters/adaptive_momentum").raise_for_status()
        troubles = page.locator(".alert .line")
        expect(troubles).to_have_text([re.compile("^lms is out.*diverged"), re.compile("^adaptive_.* deleted")])
        expect(page.locator("tbody .badge").first).to_have_text("diverged")
        troubles.get_by_role("link", name="lms").click()
        page.get_by_role("button", name="Set step to").click()
        expect(page.locator(".verdict .badge")).to_have_text(re.compile("converging|steady"))
        page.get_by_role("link", name="Filters").click()
        press(page, "Restart the race")
        expect(troubles).to_have_count(0)
        assert http.get("v1/filters/lms").json()["config"]["rule"]["step"] == 3e-4

        page.close()
        process.send_signal(signal.SIGINT)
        assert [name for name, row in summary(process).items() if row != ["stopped"]] == NAMES


def test_the_predictions_hold_after_the_room_changes():
    for rule in RULES:
        room, racer = Room(), mt.Filter(TAPS, rule, rate=RATE)
        for _ in range(2):
            racer.true_weights = room.response
            for _ in range(100):
                racer.process(*room.listen(RATE // 10))
            room.change()
        figures = racer.report().misadjustment
        assert figures.predicted == pytest.approx(figures.measured, rel=0.2), rule


def test_a_port_that_was_asked_for_is_not_swapped(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["demo", "--port", str(taken.getsockname()[1])]) == 1
    assert "cannot listen" in capsys.readouterr().err


def test_the_room_is_one_unbroken_signal_whatever_the_blocks():
    room = Room()
    x, d = np.concatenate([room.listen(size) for size in (1, 50, 1600, 60_000)], axis=1)
    noise = d - np.convolve(x, room.response)[: len(x)]
    assert np.abs(noise).max() < 6 * 10 ** (NOISE_DB / 20)
    assert (np.mean(x * x), np.mean(x[1:] * x[:-1])) == pytest.approx((1, COLOUR), abs=0.03)
