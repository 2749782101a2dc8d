"""The service behind a real nginx, with the lines that the manual gives."""

import re
import uuid
from pathlib import Path
from urllib.parse import urljoin

import pytest

from tests.support.main_job import AND, connect
from tests.support.nginx import Nginx
from tests.support.processes import Api
from tests.support.waiting import wait_until

MANUAL = (Path(__file__).parents[2] / "docs" / "integrations.md").read_text()
PUBLIC = {"host": "ml.example.org", "origin": "https://ml.example.org"}


@pytest.fixture(scope="module")
def nginx(live_system, tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("proxy"), re.search(r"```nginx\n(.*?)```", MANUAL, re.DOTALL)[1]
    public_url = "https://ml.example.org/tricklefit"
    with (
        Api(live_system.redis_url, folder / "api.log", public_url=public_url) as api,
        Nginx(folder, api.url, lines) as nginx,
    ):
        yield nginx


@pytest.fixture
def http(nginx):
    with connect(nginx.origin, headers=PUBLIC) as http:
        yield http


@pytest.fixture
def path(http):
    spec = {"name": f"proxy-{uuid.uuid4().hex}", "rule": "perceptron", "features": 2}
    return http.post("/tricklefit/v1/models", json=spec).headers["location"]


def test_location_and_poll_lead_back_through_the_proxy(http, path):
    reply = http.post(f"{path}/fit", json=AND)
    assert reply.json()["poll"] == reply.headers["location"]
    wait_until(lambda: http.get(reply.json()["poll"]).json()["status"] == "done", "the fit is done")


def test_a_stream_is_learned_while_it_is_open_and_may_be_long(http, path):
    def lines():
        yield b'{"x": [1, 1], "y": 1}\n'
        wait_until(lambda: http.get(path).json()["learned"] == 1, "the first line is learned")
        yield b'{"x": [1, 1], "y": 1}%s\n' % (b" " * 1000) * 2000

    reply = http.post(f"{path}/stream", content=lines(), headers={"content-type": "application/x-ndjson"})
    assert reply.json()["accepted"] == 2001


def test_foreign_pages_and_names_are_still_refused(http, path):
    assert http.get(path, headers={"host": "rebound.example.org"}).json()["code"] == "foreign_host"
    assert http.delete(path, headers={"origin": "https://example.org"}).json()["code"] == "foreign_origin"


def test_the_pages_need_only_proxy_pass_and_no_setting(live_url, tmp_path):
    with Nginx(tmp_path, live_url) as plain, connect(plain.url) as http:
        for page in (f"{plain.url}/docs", f"{plain.url}/static/docs.html"):
            links = re.findall(r'(?:href|src)="(.*?)"', http.get(page).text)
            assert {http.get(urljoin(page, link)).status_code for link in links} == {200}
        own = {"origin": plain.origin, "sec-fetch-site": "same-origin", "content-type": "text/csv"}
        assert http.post("/v1/inspect", content="a,y\n1,u\n2,v\n", headers=own).status_code == 200
