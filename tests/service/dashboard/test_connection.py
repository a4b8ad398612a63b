"""The dashboard when the service wants a token, goes away, or is one of several replicas."""

import re
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import httpx
from playwright.sync_api import expect

from momentap_client import connect
from tests.servers import Process, Redis, self_signed, wait_for
from tests.service.dashboard.screen import create, expect_position, feed, field, press, sign_in, signals, tile
from tests.support import program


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


class PathProxy(Process):
    """HAProxy, which ends TLS and sends what is under /tools/momentap/ to each replica in turn."""

    def __init__(self, folder, replicas):
        super().__init__(folder)
        self.url = f"https://127.0.0.1:{self.port}/tools/momentap/"
        (self.folder / "both.pem").write_text("".join(path.read_text() for path in self_signed(self.folder)))
        servers = "".join(f"server at{one.port} 127.0.0.1:{one.port}\n" for one in replicas)
        (self.folder / "proxy.cfg").write_text(f"""
            listen service
                mode http
                bind 127.0.0.1:{self.port} ssl crt both.pem
                option forwardfor
                balance roundrobin
                http-request deny unless {{ path_beg /tools/momentap/ }}
                http-request replace-path /tools/momentap(.*) \\1
                {servers}""")

    def command(self):
        return [program("haproxy", "/usr/sbin/haproxy"), "-db", "-f", "proxy.cfg"]

    def ready(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}healthz", verify=False, trust_env=False).is_success
        return False


def test_replicas_behind_a_tls_proxy_under_a_path(page, serve, tmp_path):
    page.excused += ["status of 404"]
    with ExitStack() as stack:
        store = stack.enter_context(Redis(tmp_path / "redis"))
        replicas = [serve(store=store.url, token="secret") for _ in range(2)]
        for replica in replicas:
            stack.callback(replica.stop)
        proxy = stack.enter_context(PathProxy(tmp_path / "proxy", replicas))
        stack.callback(page.close)

        create(replicas[0], "hall")
        page.goto(proxy.url)
        sign_in(page)
        expect(page.locator("pre").first).to_contain_text(f"--server {proxy.url.rstrip('/')} --name hall")
        with connect(replicas[0].url, "hall", token="secret") as remote:
            remote.process(*signals(20_000))
            expect_position(page, 20_000)
            expect(page.locator(".verdict")).to_contain_text("steady")
            for step in (1e-4, 2e-4):
                field(page, "step").fill(str(step))
                press(page, "Apply")
                expect(page.get_by_text("Applied at")).to_have_text(f"Applied at sample {remote.position:,}.")
                remote.process(*signals(100))
                assert remote.config.rule.step == step

        page.context.grant_permissions(["microphone"])
        page.get_by_role("link", name="Microphone").click()
        field(page, "Response length").select_option("32")
        press(page, "Start")
        expect(tile(page, "Listened for")).to_have_text(re.compile("^[1-9]"))
        page.get_by_role("link", name="API").click()
        expect(page.get_by_text("/v1/filters/{name}/process").first).to_be_visible()
        wait_for(lambda: replicas[0].http.get("/v1/filters").json()["total"] == 1, what="the measurement to go")


def test_the_services_own_tls(page, serve, tmp_path):
    certificate, key = self_signed(tmp_path)
    server = serve(tls_certificate=certificate, tls_key=key)
    create(server, "hall")
    feed(server, "hall", 500)
    page.goto(server.url)
    expect_position(page, 500)
    assert page.url.startswith("https:")


def test_files_are_revalidated_and_only_the_pages_own_are_served(serve):
    http = serve().http
    first = http.get("/static/momentap.js")
    assert first.headers["content-type"].startswith("text/javascript")
    assert "export async function connect" in first.text
    assert http.get("/static/momentap.js", headers={"If-None-Match": first.headers["etag"]}).status_code == 304
    assert http.get("/static/%2e%2e/assets.py").status_code == 404
    assert "Permission is hereby granted" in http.get("/static/vendor/uplot/LICENSE").text
