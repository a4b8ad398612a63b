"""The dashboard when the service wants a token, goes away, or is one of several replicas."""

from urllib.parse import urlsplit

from playwright.sync_api import expect

from momentap_client import connect
from tests.servers import Redis
from tests.service.dashboard.screen import create, expect_position, feed, field, press, signals


def test_it_carries_on_after_the_service_was_away(page, serve):
    page.excused.append("net::ERR_")
    server = serve()
    create(server, "hall")
    page.goto(server.url)
    expect_position(page, 0)
    server.stop()
    expect(page.locator("#connection")).to_have_text("reconnecting")
    feed(serve(port=server.port), "hall", 500)
    expect_position(page, 500)
    expect(page.locator("#connection")).to_have_text("connected")


def test_the_token_is_asked_for_once_and_kept_out_of_addresses(page, serve):
    page.excused.append("status of 401")
    server, urls = serve(token="plain-secret"), []
    create(server, "hall")
    page.on("request", lambda request: urls.append(request.url))
    page.goto(server.url)
    page.locator("dialog input").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("dialog")).to_contain_text("did not accept")
    page.locator("dialog input").fill(" plain-secret ")
    press(page, "Sign in")
    expect_position(page, 0)

    page.get_by_role("link", name="API").click()
    expect(page.get_by_text("/v1/filters/{name}/process").first).to_be_visible()
    assert not [url for url in urls if "secret" in url]
    assert page.context.cookies() == []


def test_every_example_of_the_api_page_works_in_the_order_shown(page, serve, tmp_path):
    server, answers = serve(), {}
    page.goto(f"{server.url}/docs")
    calls = sum(map(len, server.http.get("/openapi.json").json()["paths"].values()))
    expect(page.get_by_role("button", name="TRY")).to_have_count(calls)
    for form in page.locator("api-request").all():
        if (upload := form.locator("input[type=file]")).count():
            upload.set_input_files(tmp_path / "snapshot")
        with page.expect_response(lambda response: response.request.resource_type == "fetch") as answer:
            form.get_by_role("button", name="TRY").click()
        response = answer.value
        assert response.ok, (response.request.method, response.url, response.text())
        expect(form.get_by_text("Response Status")).to_be_visible()  # The viewer has the whole body.
        call = response.request.method, urlsplit(response.url).path.removeprefix("/v1/filters/room")
        answers[call] = response
        if call == ("GET", "/snapshot"):
            (tmp_path / "snapshot").write_bytes(server.http.get(response.url).content)
    assert len(answers) == calls and answers["PUT", ""].status == 201
    assert answers["GET", "/weights"].json()["weights"][0] > 0
    assert server.http.get("/v1/filters").json()["total"] == 0


def test_any_replica_shows_and_retunes_a_stream(page, serve, tmp_path):
    with Redis(tmp_path / "redis") as store:
        streamed, watched = serve(store=store.url), serve(store=store.url)
        create(streamed, "hall")
        page.goto(watched.url)
        with connect(streamed.url, "hall") as remote:
            remote.process(*signals(20_000))
            expect_position(page, 20_000)
            expect(page.locator(".verdict")).to_contain_text("steady")
            field(page, "step").fill("1e-4")
            press(page, "Apply")
            expect(page.get_by_role("form", name="Retune")).to_contain_text("Applied at sample 20,000")
            remote.process(*signals(100))
            assert remote.config.rule.step == 1e-4
        page.close()
        streamed.stop()
        watched.stop()


def test_files_are_revalidated_and_only_the_pages_own_are_served(serve):
    http = serve().http
    first = http.get("/static/momentap.js")
    assert first.headers["content-type"].startswith("text/javascript")
    assert "export async function connect" in first.text
    assert http.get("/static/momentap.js", headers={"If-None-Match": first.headers["etag"]}).status_code == 304
    assert http.get("/static/%2e%2e/assets.py").status_code == 404
    assert "Permission is hereby granted" in http.get("/static/vendor/uplot/LICENSE").text
