"""The dashboard's pages against a real service."""

import json

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.signal import freqz

import momentap as mt
from momentap.config import Config
from momentap.presets import PRESETS
from momentap.rules import RULES
from tests.service.dashboard.screen import (
    TAPS,
    chart,
    create,
    expect_position,
    feed,
    field,
    picture,
    press,
    readings,
)

CHARTS = ("Misadjustment", "Error power", "Impulse response", "Frequency response", "Variance per tap")
MARKUP = "<img src=x onerror=document.title='run'><b>bold</b>"


@pytest.fixture
def server(serve):
    return serve()


def shown(value):
    """Figures have three significant digits."""
    return pytest.approx(value, rel=6e-3)


def test_create_watch_and_retune(page, server):
    page.goto(server.url)
    press(page, "Create a filter")
    dialog = page.get_by_role("dialog")
    field(dialog, "rule").select_option(label="momentum")
    for label, text in {"name": "hall", "taps": "8", "step": "5e-4"}.items():
        field(dialog, label).fill(text)
    press(dialog, "Create")
    expect_position(page, 0)

    feed(server, "hall", 20_000)
    expect_position(page, 20_000)
    before = [picture(page, title) for title in CHARTS]
    feed(server, "hall", 20_000, seed=1)
    expect_position(page, 40_000)
    assert [title for title, old in zip(CHARTS, before, strict=True) if picture(page, title) == old] == []
    expect(page.locator(".verdict")).to_contain_text("steady")
    expect(page.locator("#list")).to_contain_text("steady")

    form = page.get_by_role("form", name="Retune")
    for label, text, step, momentum in (
        ("step", "2e-4", 2e-4, 0.9),
        ("momentum", "0.5", 2e-4, 0.5),
        ("c", "0.005", 2e-4, 0.8),
    ):
        field(form, label).fill(text)
        press(form, "Apply")
        expect(form).to_contain_text("Applied at sample 40,000")
        rule = Config.parse(server.http.get("/v1/filters/hall").json()["config"]).rule
        assert (rule.mu, rule.gamma) == pytest.approx((step, momentum))


def test_charts_show_the_filters_own_figures(page, server):
    create(server, "hall")
    feed(server, "hall", 32_768)
    local = mt.Filter.restore(server.http.get("/v1/filters/hall/snapshot").content)
    details = local.details()
    page.goto(server.url)

    assert readings(page, "Impulse response", "Home", "ArrowRight") == {"weight": [shown(local.weights[1])]}
    gains = 20 * np.log10(np.abs(freqz(local.weights, worN=[0, np.pi])[1]))
    for key, gain in zip(("Home", "End"), gains, strict=True):
        assert readings(page, "Frequency response", key) == {"gain": [pytest.approx(gain, abs=0.06)]}
    assert readings(page, "Variance per tap", "End") == {
        "measured": [shown(details.variance.measured[-1])],
        "predicted": [shown(details.variance.predicted[-1])],
    }
    assert readings(page, "Misadjustment", "End") == {
        "measured": [shown(details.history.measured[-1])],
        "predicted": [shown(details.history.predicted[-1])],
        "95% interval": [shown(details.history.low[-1]), shown(details.history.high[-1])],
    }

    # The history's points are merged meanwhile, and are far longer than the second stretch.
    press(page, "Lately")
    position = 32_768
    for samples in (40_000, 64):
        power = 10 * np.log10(np.mean(feed(server, "hall", samples, seed=samples) ** 2))
        expect_position(page, position := position + samples)
        assert readings(page, "Error power", "End")["error e"] == [pytest.approx(power, abs=0.06)]


def test_download_reset_and_delete(page, server):
    create(server, "hall")
    feed(server, "hall", 1000)
    weights = server.http.get("/v1/filters/hall/weights").json()["weights"]
    page.goto(server.url)
    dialog = page.get_by_role("dialog")

    def download(label):
        with page.expect_download() as started:
            press(dialog, label)
        return started.value.path()

    press(page, "Download")
    assert np.loadtxt(download("Weights"), delimiter=",", skiprows=1).T.tolist() == [list(range(TAPS)), weights]
    assert json.loads(download("Report").read_text())["position"] == 1000
    assert mt.Filter.restore(download("Snapshot").read_bytes()).weights.tolist() == weights
    press(dialog, "Close")

    press(page, "Reset")
    press(dialog, "Cancel")
    assert server.http.get("/v1/filters/hall").json()["position"] == 1000
    press(page, "Reset")
    press(dialog, "Reset")
    expect_position(page, 0)

    press(page, "Delete")
    press(dialog, "Delete")
    expect(page.get_by_role("heading", name="No filters yet")).to_be_visible()
    assert server.http.get("/v1/filters").json()["total"] == 0


def test_ticked_filters_are_overlaid(page, server):
    for name, samples in (("early", 100), ("late", 20_000)):
        create(server, name)
        feed(server, name, samples)
    page.goto(server.url)
    expect_position(page, 100)
    field(page, "Compare late").check()
    expect(page.get_by_role("row", name="late")).to_contain_text("steady")
    first = {name: server.http.get(f"/v1/filters/{name}/weights").json()["weights"][0] for name in ("early", "late")}
    assert readings(page, "Impulse response", "Home") == {name: [shown(value)] for name, value in first.items()}


def test_the_list_is_paged_and_searched(page, server):
    for index in range(23):
        create(server, f"f{index:02}")
    page.goto(server.url)
    names = page.locator("#list strong")
    expect(names).to_have_count(20)
    press(page, "Next")
    expect(names).to_have_text(["f20", "f21", "f22"])
    page.get_by_role("searchbox").fill("f1")
    expect(names).to_have_text([f"f1{digit}" for digit in range(10)])


def test_the_form_offers_every_rule_and_preset(page, server):
    """The request is checked and then refused, since creating each would compile each."""
    page.excused.append("status of 503")
    page.route("**/v1/filters/any", lambda route: route.fulfill(status=503))
    page.goto(server.url)
    press(page, "New filter")
    dialog = page.get_by_role("dialog")
    field(dialog, "name").fill("any")

    def submitted():
        with page.expect_request("**/v1/filters/any") as request:
            press(dialog, "Create")
        expect(dialog.get_by_role("alert")).to_contain_text("503")
        return Config.parse(request.value.post_data_json)

    for name, rule in RULES.items():
        field(dialog, "rule").select_option(label=name)
        assert set(rule.model_fields) - {"name"} <= set(dialog.locator("label:visible").all_inner_texts())
        assert submitted().rule == rule()
    for name in PRESETS:
        field(dialog, "preset").select_option(name)
        field(dialog, "rate").fill("16000")
        assert submitted() == Config.parse({"preset": name, "rate": 16000})


def test_names_and_errors_stay_text(page, server):
    page.excused.append("status of 422")
    create(server, "hall")
    page.goto(server.url)
    form = page.get_by_role("form", name="Retune")
    for text, complaint in ((MARKUP, f"“{MARKUP}” is not a number"), ("0,5", "like 0.001"), ("-1", "greater than 0")):
        field(form, "step").fill(text)
        press(form, "Apply")
        expect(form.get_by_role("alert")).to_contain_text(complaint)

    press(page, "New filter")
    dialog = page.get_by_role("dialog")
    field(dialog, "name").fill(MARKUP)
    press(dialog, "Create")
    expect(dialog.get_by_role("alert")).to_contain_text(f"“{MARKUP}” is not a name")
    press(dialog, "Cancel")

    # The service gives no such name or advice, so its answers are edited on the way.
    def edited(change):
        return lambda route: route.fulfill(json=change(route.fetch().json()))

    page.route("**/report?*", edited(lambda report: report | {"advice": [MARKUP]}))
    page.route("**/v1/filters?limit=20*", edited(lambda listing: listing | {"damaged": [MARKUP]}))
    page.reload()
    expect(page.locator(".verdict li")).to_have_text(MARKUP)
    expect(page.locator("#list strong")).to_have_text(["hall", MARKUP])
    assert page.locator(".frame img, .frame b:text('bold')").count() == 0
    page.unroute_all(behavior="ignoreErrors")


def test_the_keyboard_alone_creates_a_filter(page, server):
    page.goto(server.url)
    new = page.get_by_role("button", name="New filter")
    expect(new).to_be_visible()
    for _ in range(7):  # Past the skip link, four links and the theme.
        page.keyboard.press("Tab")
    expect(new).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.type("typed")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="typed")).to_be_visible()
    expect(new).to_be_focused()


def test_a_phone_needs_no_sideways_scrolling(page, server):
    names = ["hall", "long" * 32]
    for name in names:
        create(server, name)
        feed(server, name, 20_000)
    page.set_viewport_size({"width": 340, "height": 700})
    for route, ready in (
        (f"filter/{names[1]}", "canvas"),
        (f"compare/{','.join(names)}", "td .badge"),
        ("microphone", "meter"),
    ):
        page.goto(f"{server.url}/#/{route}")
        expect(page.locator(ready).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340, route


def test_the_theme_follows_the_system_until_it_is_chosen(page, server):
    create(server, "hall")
    feed(server, "hall", 1000)
    page.emulate_media(color_scheme="dark")
    page.goto(server.url)
    dark = picture(page, "Impulse response")
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.get_by_role("button", name="light and dark").click()
    assert picture(page, "Impulse response") != dark
    page.reload()
    expect(chart(page, "Impulse response")).to_have_css("background-color", "rgb(255, 255, 255)")
