"""What can be checked of the containers without a Docker engine."""

import json
import os
import re
import subprocess
import sys

import httpx
import pytest
import redis
import yaml

from momentap_service.server import running
from momentap_service.settings import Settings
from tests.cluster import Store
from tests.servers import Process, free_port, self_signed, wait_for
from tests.support import ROOT, program


def compose(*flags, **variables):
    """`docker-compose config`, which needs no engine, free of the user's own variables and .env file."""
    env = {key: value for key, value in os.environ.items() if not key.startswith(("MOMENTAP_", "COMPOSE_"))}
    command = [program("docker-compose"), "--env-file", os.devnull, *flags, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=env | variables, capture_output=True, text=True)


def resolved(*flags, **variables):
    ended = compose(*flags, MOMENTAP_TOKEN="secret", **variables)
    assert (ended.returncode, ended.stderr) == (0, "")
    return json.loads(ended.stdout)


@pytest.mark.parametrize("variables", [{}, {"MOMENTAP_TOKEN": ""}])
def test_it_needs_a_token(variables):
    ended = compose(**variables)
    assert ended.returncode and "MOMENTAP_TOKEN" in ended.stderr


def test_only_the_proxy_is_published_and_on_loopback():
    project = resolved("--profile", "metrics")
    services = project["services"]
    published = [(name, port["host_ip"]) for name in services for port in services[name].get("ports", [])]
    assert published == [("proxy", "127.0.0.1")]
    assert {name for name in services if "store" in services[name]["networks"]} == {"replica", "store"}
    assert project["networks"]["store"]["internal"]
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    assert all((ROOT / mount["source"]).is_file() for mount in mounts if mount["type"] == "bind")


def test_variables_scale_and_publish_it():
    services = resolved(MOMENTAP_REPLICAS="5", MOMENTAP_PUBLISH="0.0.0.0:9000")["services"]
    assert services.keys() == {"proxy", "replica", "store"}
    assert services["replica"]["deploy"]["replicas"] == 5
    assert services["proxy"]["ports"][0]["published"] == "9000"


def test_the_store_s_password_is_the_token(tmp_path):
    services = resolved()["services"]
    assert services["store"]["environment"]["REDISCLI_AUTH"] == "secret"
    assert services["replica"]["environment"]["MOMENTAP_STORE_PASSWORD"] == "secret"
    assert "secret" not in str([service.get("command") for service in services.values()])
    with Store(tmp_path) as store:
        for password in (None, "wrong"):
            with (
                pytest.raises(redis.AuthenticationError),
                redis.Redis(port=store.port, password=password, retry=None) as client,
            ):
                client.dbsize()


@pytest.mark.parametrize("tls", [False, True])
def test_the_images_health_check_follows_the_service(tmp_path, tls):
    _, *arguments = json.loads(re.search(r"^HEALTHCHECK .* CMD (.*)", (ROOT / "Dockerfile").read_text(), re.M)[1])
    settings = {"port": free_port(), "store": str(tmp_path / "filters.db"), "token": "secret"}
    if tls:
        settings["tls_certificate"], settings["tls_key"] = self_signed(tmp_path)

    def status():
        env = os.environ | {f"MOMENTAP_{name.upper()}": str(value) for name, value in settings.items()}
        return subprocess.run([sys.executable, *arguments], env=env, capture_output=True).returncode

    with running(Settings(**settings)):
        assert status() == 0
    assert status() == 1


class Prometheus(Process):
    def command(self):
        return [program("prometheus"), "--config.file=prometheus.yml", f"--web.listen-address=127.0.0.1:{self.port}"]

    def query(self, expression):
        url = f"http://127.0.0.1:{self.port}/api/v1/query"
        return httpx.get(url, params={"query": expression}, trust_env=False, verify=False, timeout=60)

    def ready(self):
        try:
            return self.query("up").is_success
        except httpx.TransportError:
            return False


def test_prometheus_scrapes_with_the_token(tmp_path):
    """The file as it is, but for the token's place and a fixed target in place of Docker's name server."""
    settings = yaml.safe_load((ROOT / "deploy" / "prometheus.yml").read_text())
    (job,), port = settings["scrape_configs"], free_port()
    (tmp_path / "token").write_text("secret")
    job["authorization"]["credentials_file"], job["scrape_interval"] = "token", "1s"
    job["dns_sd_configs"], job["static_configs"] = [], [{"targets": [f"127.0.0.1:{port}"]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(settings))
    service = Settings(port=port, store=str(tmp_path / "filters.db"), token="secret")
    with running(service), Prometheus(tmp_path) as prometheus:
        (series,) = wait_for(lambda: prometheus.query("momentap_store_up").json()["data"]["result"], 60)
    assert series["value"][1] == "1"
