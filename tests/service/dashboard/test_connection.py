"""The dashboard when the service wants a token, goes away, or is one of several replicas."""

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


def test_the_api_page_makes_calls_with_nothing_from_elsewhere(page, serve):
    page.goto(f"{serve().url}/docs")
    with page.expect_response(lambda response: "/v1/filters" in response.url) as answer:
        page.get_by_role("button", name="TRY").nth(1).click()  # The second call is the listing.
    assert answer.value.json()["total"] == 0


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
