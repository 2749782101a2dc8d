"""The README's first job, as the proof that a deployment works: teach a perceptron AND."""

import ssl
from typing import Any

import httpx2

from tests.support.waiting import PATIENCE_SECONDS, wait_until

AND = {"x": [[1, 1], [1, -1], [-1, 1], [-1, -1]], "y": [1, -1, -1, -1]}


def connect(url: str, **options: Any) -> httpx2.Client:
    # An empty TLS context, because loading the system's certificates is slow and these servers speak HTTP.
    defaults = {"timeout": PATIENCE_SECONDS, "verify": ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)}
    return httpx2.Client(base_url=url, trust_env=False, **defaults | options)


def expect(status: int, reply: httpx2.Response) -> Any:
    assert reply.status_code == status, f"{reply.request.url.path}: {reply.status_code} {reply.text[:500]}"
    return reply.json() if reply.content else None


def post_until_taken(http: httpx2.Client, path: str, key: str = "", **request: Any) -> httpx2.Response:
    """Repeat a write as a careful client does."""

    def attempt() -> httpx2.Response | None:
        try:
            reply = http.post(path, headers={"Idempotency-Key": key} if key else {}, **request)
        except httpx2.TransportError:
            return None
        return None if reply.status_code in (429, 503) else reply

    return wait_until(attempt, f"{path} takes a write")


def create(http: httpx2.Client, name: str) -> None:
    spec = {"name": name, "rule": "perceptron", "features": 2, "params": {"learning_rate": 1}}
    expect(201, http.post("/v1/models", json=spec))


def teach_and(url: str, name: str = "and", **options: Any) -> None:
    with connect(url, **options) as http:
        create(http, name)
        expect(200, http.post(f"/v1/models/{name}/samples?wait=true", json=AND))
    assert_knows_and(url, name, **options)


def assert_knows_and(url: str, name: str = "and", **options: Any) -> None:
    with connect(url, **options) as http:
        weights = expect(200, http.get(f"/v1/models/{name}/weights"))
        assert (weights["weights"], weights["bias"]) == ([1, 1], -1)
        assert expect(200, http.post(f"/v1/models/{name}/predict", json={"x": AND["x"]}))["y"] == AND["y"]


def assert_goes_on_learning(url: str, name: str = "and", *, position: int) -> None:
    with connect(url) as http:
        reply = post_until_taken(http, f"/v1/models/{name}/samples?wait=true", f"up-to-{position}", json=AND)
        assert expect(200, reply)["position"] == position
