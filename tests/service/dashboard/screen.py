"""Reading and working the dashboard as a visitor does."""

import numpy as np
import pytest
from playwright.sync_api import expect

TAPS = 8
SYSTEM = np.array([0.1, 0.9, -0.4, 0.3, -0.2, 0.1, 0.05, -0.02])
MOMENTUM = {"taps": TAPS, "rule": {"name": "momentum", "step": 5e-4, "momentum": 0.9}}


def create(server, name, config=MOMENTUM):
    server.http.put(f"/v1/filters/{name}", json=config).raise_for_status()


def signals(samples, seed=0):
    random = np.random.default_rng(seed)
    x = random.standard_normal(samples)
    return x, np.convolve(x, SYSTEM)[:samples] + 0.1 * random.standard_normal(samples)


def feed(server, name, samples, seed=0):
    """Send samples of SYSTEM, and return the error."""
    x, d = signals(samples, seed)
    answer = server.http.post(f"/v1/filters/{name}/process", json={"x": x.tolist(), "d": d.tolist()})
    return np.array(answer.raise_for_status().json()["e"])


def config_of(server, name):
    return server.http.get(f"/v1/filters/{name}").json()["config"]


def tile(page, label):
    return page.locator(".tiles > div", has=page.get_by_text(label, exact=True)).locator("b")


def shown(value):
    """Figures have three significant digits."""
    return pytest.approx(value, rel=6e-3)


def press(place, label):
    place.get_by_role("button", name=label, exact=True).click()


def sign_in(page, token="secret"):
    page.locator("dialog input").fill(token)
    press(page, "Sign in")


def field(place, label):
    return place.get_by_label(label, exact=True)


def expect_position(page, samples):
    expect(page.locator(".facts")).to_contain_text(f"· {samples:,} samples")


def chart(page, title):
    return page.get_by_role("figure", name=title)


def picture(page, title):
    return chart(page, title).locator("canvas").evaluate("canvas => canvas.toDataURL()")


def readings(page, title, *keys):
    """The numbers that a chart's legend shows for each line, after these keys have moved its cursor."""
    plot = chart(page, title).locator(".plot")
    expect(plot.locator("canvas")).to_be_visible()
    for key in keys:
        plot.press(key)
    entries = chart(page, title).locator(".legend button").all()
    texts = {entry.locator("span").inner_text(): entry.locator("b").inner_text() for entry in entries}
    words = {name: text.replace(",", "").split() for name, text in texts.items()}
    return {name: [float(word) for word in own if word[-1].isdigit()] for name, own in words.items()}
