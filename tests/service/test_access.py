import re

import pytest

from tests.support.fake import AND, Handle, fake_deployment, refusal
from tests.support.waiting import wait_until
from tricklefit.errors import CannotStart
from tricklefit.settings import Settings
from tricklefit_service.http.access import check_exposure

OPEN = {"/healthz", "/readyz", "/", "/v2/health/live", "/v2/health/ready"}
NO_KEY = {"authorization": ""}
# Written out, so that a new route fails here until somebody has decided who may use it.
LEAST_SCOPES = {
    "predict": "list_rules list_models read_model predict evaluate read_metrics prometheus_metrics "
    "inspect_table try_fit server_metadata model_metadata model_ready infer read_access",
    "learn": "add_samples stream_samples fit read_fit cancel_fit add_labels read_weights read_strongest_weights "
    "read_importance read_key_metrics read_categories read_series",
}


@pytest.fixture
def locked():
    with fake_deployment(api_key="admin-secret") as app:
        yield app


def operations(app):
    for path, methods in app.http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            if path not in OPEN:
                yield method, re.sub(r"{\w+}", "1", path.replace("{name}", "m")), operation["operationId"]


def new_key(app, scope, **fields):
    key = app.http.post("/v1/keys", json={"scope": scope, **fields}).json()
    return key, {"authorization": f"Bearer {key['key']}"}


def test_no_route_is_open_but_health_and_the_dashboard(locked):
    routes = [(method, path) for method, path, _ in operations(locked)]
    assert len(routes) > 25
    for method, path in [*routes, ("get", "/docs"), ("get", "/openapi.json"), ("get", "/no/such/route")]:
        for headers in (NO_KEY, {"authorization": "Bearer wrong"}):
            reply = locked.http.request(method, path, headers=headers)
            assert reply.status_code == 401
            assert "API key" in reply.json()["error" if path.startswith("/v2") else "detail"]
            assert reply.headers["www-authenticate"] == "Bearer"
    for path in ("/healthz", "/readyz"):
        assert locked.http.get(path, headers=NO_KEY).status_code == 200


@pytest.mark.parametrize("scope", ["predict", "learn"])
def test_a_scope_opens_its_routes_and_no_others(locked, scope):
    _, headers = new_key(locked, scope)
    allowed = {
        name
        for method, path, name in operations(locked)
        if locked.http.request(method, path, headers=headers).status_code != 403
    }
    assert allowed == {*LEAST_SCOPES["predict"].split(), *LEAST_SCOPES[scope].split()}


def test_a_key_for_some_models_reaches_no_others(locked):
    mine, _ = locked.create("mine"), locked.create("m")
    _, headers = new_key(locked, "admin", models=["mine"])
    for method, path, _ in operations(locked):
        if path.startswith(("/v1/models/m", "/v1/keys", "/metrics")):
            body = {"scope": "admin"} if path == "/v1/keys" else None
            refusal(locked.http.request(method, path, headers=headers, json=body), 403)
        elif path.startswith("/v2/models/m"):
            assert locked.http.request(method, path, headers=headers).status_code == 403
    mine.learn(AND, headers)
    refusal(mine.post("clone", {"name": "copy"}, headers), 403)
    refusal(locked.http.post("/v1/models", json={"name": "new", "features": 1}, headers=headers), 403)
    assert [model["name"] for model in locked.http.get("/v1/models", headers=headers).json()["models"]] == [
        "mine"
    ]


def test_keys_are_stored_hashed_and_revoked_everywhere(locked, caplog):
    caplog.set_level("DEBUG", "tricklefit")
    elsewhere = locked.add_api()
    key, headers = new_key(locked, "predict")
    wait_until(lambda: elsewhere.get("/v1/rules", headers=headers).status_code == 200, "the key is known")
    stored = repr([locked.redis.hgetall(name) for name in locked.redis.keys("*")])
    assert key["id"] in stored
    assert key["key"] not in stored + locked.http.get("/v1/keys").text + caplog.text

    assert locked.http.delete(f"/v1/keys/{key['id']}").status_code == 204
    refusal(locked.http.get("/v1/rules", headers=headers), 401)
    wait_until(lambda: elsewhere.get("/v1/rules", headers=headers).status_code == 401, "the key is revoked")


def test_an_open_service_turns_foreign_pages_away():
    with fake_deployment(worker=False, allowed_hosts="api") as app:
        model = app.create()
        for headers in (
            {"origin": "https://example.org"},
            {"origin": "http://localhost:3000"},
            {"origin": "null"},
            {"sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors"},
            {"host": "rebound.example.org"},
            # The same, through a proxy that replaces the Host.
            {"origin": "http://rebound.example.org"},
            {"origin": "https://rebound.example.org", "sec-fetch-site": "same-origin"},
            {"origin": "null", "sec-fetch-site": "same-origin"},
            {"origin": "http://api:3000"},
            {"origin": "http://localhost:3000", "sec-fetch-site": "same-site", "sec-fetch-mode": "navigate"},
            {"host": "localhost.example.org", "origin": "http://localhost.example.org"},
        ):
            refusal(model.post("samples", AND, headers), 403)
            refusal(app.http.delete(model.path, headers=headers), 403)
        for headers in ({"origin": "http://localhost"}, {"host": "[::1]:8000"}, {"host": "api:8000"}):
            Handle(app.http, "m").ok("predict", {"x": [1, 1]}, headers)
        refusal(app.http.post("/v1/keys", json={"scope": "learn"}), 409, "service_is_open")


def test_a_public_url_adds_one_origin_and_a_prefix():
    with fake_deployment(worker=False, public_url="HTTP://ml.example.org:80/Team/tricklefit/") as app:
        spec, own = {"name": "m", "rule": "perceptron", "features": 2}, {"origin": "http://ml.example.org"}
        for origin in ("http://ml.example.org:3000", "https://ml.example.org", "http://example.org"):
            refusal(app.http.post("/v1/models", json=spec, headers={"origin": origin}), 403, "foreign_origin")
        created = app.http.post("/v1/models", json=spec, headers=own)
        assert created.headers["location"] == "/Team/tricklefit/v1/models/m"
        fit = app.http.post(
            f"{created.headers['location']}/fit", json=AND, headers={"host": "ml.example.org"}
        )
        assert fit.json()["poll"] == fit.headers["location"] == "/Team/tricklefit/v1/models/m/fits/1"
        assert app.http.get(fit.json()["poll"]).json()["status"] == "queued"


@pytest.mark.parametrize("url", ["example.org/ml", "https://example.org/ml?a=1", "https://example.org/v1"])
def test_a_public_url_that_cannot_work_is_refused(url):
    with pytest.raises(ValueError, match="public_url"):
        Settings(public_url=url)


def test_other_addresses_need_a_key_or_an_opt_out():
    with pytest.raises(CannotStart, match="TRICKLEFIT_API_KEY"):
        check_exposure(Settings(host="0.0.0.0", api_key=None))
    for settings in (
        {"host": "::1"},
        {"host": "0.0.0.0", "api_key": "k"},
        {"host": "0.0.0.0", "allow_open": True},
    ):
        check_exposure(Settings(**settings))
