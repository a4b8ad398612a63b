"""The dashboard's forms and dialogs."""

from playwright.sync_api import expect

from momentap.config import Config
from momentap.presets import PRESETS
from momentap.rules import RULES
from tests.service.dashboard.screen import TAPS, create, field, press

MARKUP = "<img src=x onerror=document.title='run'><b>bold</b>"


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
    field(dialog, "preset").select_option("echo")
    field(dialog, "rule").select_option("")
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


def test_what_was_typed_stays_and_a_fault_marks_its_field(page, server):
    page.excused += ["status of 422", "status of 409"]
    create(server, "hall", {"taps": TAPS, "rule": "kalman"})
    page.goto(server.url)
    retune = page.get_by_role("form", name="Retune")
    expect(retune).to_contain_text("nothing that can be changed")
    assert retune.locator("input, button").count() == 0

    press(page, "New filter")
    dialog = page.get_by_role("dialog")
    more = dialog.get_by_text("More settings")

    def refused(words, *labels):
        press(dialog, "Create")
        expect(dialog.get_by_role("alert")).to_contain_text(words)
        assert dialog.locator(".field:has([aria-invalid]) label").all_inner_texts() == list(labels)
        expect(field(dialog, labels[0])).to_be_focused()

    more.click()
    typed = {"name": "hall", "taps": str(TAPS), "rate": "16000", "inputs": "0"}
    for label, text in typed.items():
        field(dialog, label).fill(text)
    for preset in ("echo", "denoise", ""):
        field(dialog, "preset").select_option(preset)
        assert {label: field(dialog, label).input_value() for label in typed} == typed
    more.click()
    refused("inputs should be greater than or equal to 1.", "inputs")
    field(dialog, "inputs").fill("")
    assert dialog.locator("[aria-invalid], [role=alert]:visible").count() == 0

    field(dialog, "rule").select_option("momentum")
    field(dialog, "momentum").fill("2")
    refused("momentum should be less than 1.", "momentum")
    field(dialog, "rule").select_option("kalman")
    refused("“hall” is taken", "name")
    field(dialog, "rate").fill("")  # These are now the very settings that it was created with.
    refused("“hall” is taken", "name")

    field(dialog, "name").fill("duct")
    field(dialog, "rule").select_option("lms")
    field(dialog, "secondary_path").fill("0,5 0,25")
    refused("not a list of numbers", "secondary_path")
    field(dialog, "secondary_path").fill("0, 0.5 -0.25")
    page.route("**/v1/filters/duct", lambda route: route.fulfill(status=201), times=1)  # It would be compiled.
    with page.expect_request("**/v1/filters/duct") as request:
        press(dialog, "Create")
    assert Config.parse(request.value.post_data_json).secondary_path == (0, 0.5, -0.25)
    page.excused.append("status of 404")


def test_a_dialog_that_was_sent_cannot_be_cancelled(page, server):
    page.excused.append("status of 404")
    create(server, "hall")
    held = []
    page.route("**/v1/filters/hall?epoch=*", lambda route: held.append(route))
    page.goto(server.url)
    press(page, "Delete")
    dialog = page.get_by_role("dialog")
    press(dialog, "Delete")
    cancel = dialog.get_by_role("button", name="Cancel")
    expect(cancel).to_be_disabled()
    for key in ("Enter", "Escape", "Escape", "Escape"):
        cancel.press(key)
        expect(dialog).to_contain_text("cannot be called back")
    [request] = held
    request.continue_()
    expect(page.get_by_role("heading", name="No filters yet")).to_be_visible()
    expect(dialog).to_have_count(0)
