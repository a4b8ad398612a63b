"""The dashboard's pages against a real service."""

import json
import shlex
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect
from scipy.signal import butter, freqz, sosfilt

import momentap as mt
from momentap.config import Config
from momentap_client import connect
from momentap_client.cli import main
from tests.servers import wait_for
from tests.service.dashboard.screen import (
    SYSTEM,
    TAPS,
    chart,
    config_of,
    create,
    expect_position,
    feed,
    field,
    picture,
    press,
    readings,
    shown,
    signals,
    tile,
)

CHARTS = ("Misadjustment", "Error power", "Impulse response", "Frequency response", "Variance per tap")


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
        read = readings(page, "Frequency response", key)
        assert read["gain"] == [pytest.approx(gain, abs=0.06)]
        edge = {"Home": 0, "End": -1}[key]
        ends = abs(local.response().values[edge]) + np.array([-2, 2]) * local.response().deviation[edge]
        assert read["95% interval"] == pytest.approx(20 * np.log10(ends), abs=0.06)
    assert readings(page, "Coherence", "End") == {"coherence": [shown(local.response().coherence[-1])]}
    figures = local.report().misadjustment
    expected = {"Jitter": figures.measured - figures.lag, "Lag": figures.lag, "Predicted jitter": figures.predicted}
    assert {label: float(tile(page, label).inner_text()) for label in expected} == shown(expected)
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
    page.excused.append("status of 404")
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
    field(page, "step").fill("1e-4")
    press(page, "Apply")
    expect(page.get_by_text("Applied at sample 1,000")).to_be_visible()
    chart(page, "Impulse response").locator(".plot").press("+")
    expect(page.get_by_role("button", name="Zoom out")).to_be_visible()
    press(page, "Reset")
    press(dialog, "Reset")
    expect_position(page, 0)
    assert page.get_by_text("Applied at").count() == page.get_by_role("button", name="Zoom out").count() == 0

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
    page.get_by_role("button", name="Next").press("Enter")
    expect(names).to_have_text(["f20", "f21", "f22"])
    expect(page.get_by_role("button", name="Next")).to_be_focused()
    page.get_by_role("searchbox").fill("f1")
    expect(names).to_have_text([f"f1{digit}" for digit in range(10)])

    page.excused.append("status of 404")
    page.goto(f"{server.url}/#/compare/gone,{','.join(f'f1{digit}' for digit in range(8))}")
    expect(page.get_by_text("Left out: f17")).to_be_visible()
    expect(field(page, "Compare f18")).to_be_disabled()
    expect(page.locator("#list")).to_contain_text("At most 8")
    press(page, "Stop comparing gone")
    expect(page.locator("tbody a")).to_have_text([f"f1{digit}" for digit in range(8)])


def test_the_first_page_moves_on_from_a_deleted_filter(page, server):
    page.excused.append("status of 404")
    for name in "abc":
        create(server, name)
    page.goto(f"{server.url}/#/")
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.locator("h1")).to_have_text("b")
    server.http.delete("/v1/filters/b").raise_for_status()
    expect(page.locator("h1")).to_have_text("c")

    page.locator("#list").get_by_role("link", name="c").click()
    server.http.delete("/v1/filters/c").raise_for_status()
    page.get_by_role("link", name="Show the others").click()
    expect(page.locator("h1")).to_have_text("No filters yet")


def test_a_damaged_filter_is_named_so_and_can_be_deleted(page, serve, tmp_path):
    page.excused += ["status of 409", "status of 404"]
    create(server := serve(), "hall")
    server.stop()
    with closing(sqlite3.connect(tmp_path / "filters.db")) as db, db:
        db.execute("UPDATE filters SET snapshot = substr(snapshot, 1, 999)")
    page.goto(serve().url)
    expect(page.locator("#list .badge")).to_have_text("damaged")
    press(page, "Delete")
    press(page.get_by_role("dialog"), "Delete")
    expect(page.locator("h1")).to_have_text("No filters yet")


def test_the_lines_that_a_page_gives_feed_its_filter(page, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, d = signals(2000)
    for name, signal in (("x.wav", x), ("d.wav", d)):
        soundfile.write(name, signal / 10, 1000)

    def run_the_command():
        assert main(shlex.split(page.locator("pre").first.inner_text())[1:]) == 0

    page.goto(server.url)
    run_the_command()
    expect_position(page, 2000)
    assert page.locator("pre:visible").count() == 0

    create(server, "hall")
    page.goto(f"{server.url}/#/filter/hall")
    expect_position(page, 0)
    python = page.locator("pre").last.inner_text()
    run_the_command()
    exec(python, {"x": x, "d": d})
    expect_position(page, 4000)


@pytest.mark.parametrize(("step", "frame", "needs_reset"), [(50, 1000, False), (0.5, 20, True)])
def test_the_remedy_for_a_divergence_works(page, server, step, frame, needs_reset):
    """A sudden divergence is undone whole. A gradual one leaves the weights far away."""
    create(server, "hall", {"taps": TAPS, "rule": {"name": "lms", "step": 0.01}})
    feed(server, "hall", 20_000)
    page.goto(server.url)
    verdict = page.locator(".verdict")
    field(page, "step").fill(str(step))
    press(page, "Apply")
    expect(page.get_by_text("Applied at")).to_be_visible()
    with connect(server.url, "hall") as remote, pytest.raises(mt.DivergenceError):
        for x, d in np.reshape(signals(10_000), (2, -1, frame)).transpose(1, 0, 2):
            remote.process(x, d)
    expect(verdict.locator(".badge")).to_have_text("diverged")
    expect(page.locator("#list .badge")).to_have_text("diverged")
    assert page.get_by_text("Applied at").count() == 0
    assert ("reset" in verdict.locator("li").inner_text()) == needs_reset

    verdict.get_by_role("button", name="Set step to").click()
    expect(field(page, "step")).not_to_have_value(str(step))
    if needs_reset:
        press(verdict, "Reset the weights")
        press(page.get_by_role("dialog"), "Reset")
        expect_position(page, 0)
    assert np.std(feed(server, "hall", 20_000)[-5000:]) < 0.12  # The noise is 0.1.
    expect(verdict.locator(".badge")).to_have_text("steady")


def test_a_remedy_that_was_applied_is_not_halved_again():
    f = mt.Filter(TAPS, mt.LMS(step=0.01))
    f.process(*signals(20_000))
    f.retune(step=50)
    with pytest.raises(mt.DivergenceError):
        f.process(*signals(1000))
    f.retune(**f.report().suggestion.changes)
    assert f.report().suggestion is None


def test_a_suggestion_is_applied_and_an_unexcited_band_is_marked(page, server):
    random = np.random.default_rng(0)
    x = sosfilt(butter(10, 0.5, output="sos"), random.standard_normal(300_000))
    d = np.convolve(x, SYSTEM)[: len(x)] + 0.1 * random.standard_normal(len(x))
    with connect(server.url, "hall", taps=32, rule=mt.LMS(step=0.04)) as remote:
        remote.process(x, d)
        step = remote.report().suggestion.changes["step"]
    page.goto(server.url)
    assert [bool(readings(page, "Frequency response", key)["gain"]) for key in ("Home", "End")] == [True, False]
    press(page, f"Set step to {step}")
    wait_for(lambda: config_of(server, "hall")["rule"]["step"] == step)


def test_every_channel_and_every_kind_of_filter_has_its_own_verdict(page, server):
    (x, d), noise = signals(20_000), signals(20_000, seed=1)[0]
    lms = {"taps": TAPS, "rule": mt.LMS(step=0.005)}
    with connect(server.url, "bank", channels=3, **lms) as remote:
        remote.process(np.column_stack([x, x, x]), np.column_stack([d, noise, -d]))
        weights = remote.weights
    with connect(server.url, "off", monitor=False, **lms) as remote:
        remote.process(x, d)
    page.goto(server.url)
    expect(page.locator("#list .badge")).to_have_text(["unrelated", "unmonitored"])
    expect(page.locator(".cells span")).to_have_text(["steady", "unrelated", "steady"])
    page.get_by_role("radio").last.check()
    expect(page.get_by_text("Channel 3 is shown")).to_be_visible()
    assert readings(page, "Impulse response", "Home") == {"weight": [shown(weights[0, 2])]}

    press(page, "Download")
    with page.expect_download() as started:
        press(page.get_by_role("dialog"), "Weights")
    assert np.array_equal(np.loadtxt(started.value.path(), delimiter=",", skiprows=1)[:, 1:], weights)
    page.goto(f"{server.url}/#/compare/bank,off")
    expect(page.locator("tbody .badge")).to_have_text(["2 steady", "1 unrelated", "unmonitored"])


def test_an_axis_is_scaled_neither_to_rounding_nor_to_a_runaway(page, server):
    def axis(title):
        """The labels of y, which alone are right-aligned, as the chart is drawn again."""
        plot = chart(page, title).locator(".plot")
        expect(plot.locator("canvas")).to_be_visible()
        page.evaluate("written = []")
        plot.press("Escape")
        return [float(text) for text in page.evaluate("written")]

    page.add_init_script("""
        const { fillText } = CanvasRenderingContext2D.prototype;
        CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
          if (this.textAlign === "right") window.written?.push(text);
          fillText.call(this, text, ...rest);
        };""")
    create(server, "flat", {"taps": TAPS, "rule": {"name": "lms", "step": 0.1}})
    x, _ = signals(5000)
    server.http.post("/v1/filters/flat/process", json={"x": x.tolist(), "d": x.tolist()}).raise_for_status()
    create(server, "wild", {"taps": TAPS, "rule": {"name": "lms", "step": 0.5}})
    for seed in range(10):
        feed(server, "wild", 20, seed)
    page.goto(server.url)
    assert np.ptp(axis("Frequency response")) >= 4
    page.goto(f"{server.url}/#/compare/flat,wild")
    expect(page.locator("tbody .badge")).to_have_count(2)
    assert 0.5 <= max(np.abs(axis("Impulse response"))) <= 1.5


def test_a_phone_needs_no_sideways_scrolling(page, server):
    names = ["hall", "long" * 32]
    for name in names:
        create(server, name)
        feed(server, name, 20_000)
    page.set_viewport_size({"width": 320, "height": 700})
    for route, ready in (
        (f"filter/{names[1]}", "canvas"),
        (f"compare/{','.join(names)}", "td .badge"),
        ("microphone", "meter"),
    ):
        page.goto(f"{server.url}/#/{route}")
        expect(page.locator(ready).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 320, route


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
