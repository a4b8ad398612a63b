"""A smoke test in Firefox. Playwright drives only its own build of that, so this speaks WebDriver BiDi."""

import json
import socket
from contextlib import suppress

from websockets.sync.client import connect

from tests.servers import Process, wait_for
from tests.service.dashboard.screen import create, feed
from tests.support import program

PREFERENCES = {
    "network.dns.disabled": True,  # It then reaches loopback alone.
    "media.navigator.streams.fake": True,
    "media.navigator.permission.disabled": True,
}


class Firefox(Process):
    def command(self):
        lines = (f"user_pref({json.dumps(key)}, {json.dumps(value)});\n" for key, value in PREFERENCES.items())
        (self.folder / "user.js").write_text("".join(lines))
        flags = ["--headless", "--no-remote", "--profile", self.folder, "--remote-debugging-port", str(self.port)]
        return [program("firefox-esr", "firefox"), *flags]

    def ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


class Tab:
    def __init__(self, link):
        self._link, self.errors = link, []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._context = self._call("browsingContext.getTree")["contexts"][0]["context"]

    def _call(self, method, **params):
        self._link.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self._link.recv(120)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def goto(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        where = {"target": {"context": self._context}, "awaitPromise": True, "userActivation": True}
        answer = self._call("script.evaluate", expression=expression, **where)
        assert answer["type"] == "success", answer
        return answer["result"].get("value")

    def wait_for_text(self, *texts):
        wait_for(lambda: any(text in self.evaluate("document.body.innerText") for text in texts), 120, texts)

    def press(self, label):
        self.evaluate(f"[...document.querySelectorAll('button')].findLast((b) => b.innerText === {label!r}).click()")


def test_firefox_draws_a_filter_resets_it_and_opens_the_microphone(server, tmp_path):
    create(server, "hall")
    feed(server, "hall", 20_000)
    with (
        Firefox(tmp_path / "firefox", env={"HOME": tmp_path}) as firefox,
        connect(f"ws://127.0.0.1:{firefox.port}/session", proxy=None) as link,
    ):
        tab = Tab(link)
        tab.goto(server.url)
        tab.wait_for_text("The weights have settled")
        assert tab.evaluate("document.querySelectorAll('canvas').length") == 6
        tab.press("Reset")
        tab.press("Reset")
        tab.wait_for_text("Send it samples")

        tab.goto(f"{server.url}/#/microphone")
        tab.wait_for_text("Measure this room")
        tab.press("Start")
        # Which of the two it is depends on whether the machine has a loudspeaker.
        tab.wait_for_text("Listening.", "The browser plays no sound")
        assert tab.errors == []
