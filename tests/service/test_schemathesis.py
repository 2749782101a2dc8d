"""Requests generated from the committed OpenAPI document get no 5xx, and no reply that breaks it."""

from pathlib import Path

import httpx2
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
NAME = "generated"
schema = schemathesis.openapi.from_path(Path(__file__).parents[2] / "openapi" / "openapi.json")
OPERATIONS = [found.ok() for found in schema.get_all_operations()]


@pytest.fixture
def url(live_url):
    spec = {"name": NAME, "task": "multiclass", "features": 2, "late_labels": {"wait_seconds": 600}}
    with httpx2.Client(base_url=live_url) as http:
        http.delete(f"/v1/models/{NAME}")
        assert http.post("/v1/models", json=spec).status_code == 201
    return live_url


@pytest.mark.parametrize("operation", OPERATIONS, ids=lambda operation: operation.label)
@given(data=st.data())
@settings(
    derandomize=True,
    max_examples=12,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
def test_replies_follow_the_document(operation, url, data):
    case = data.draw(operation.as_strategy())
    if "name" in (case.path_parameters or {}):
        case.path_parameters["name"] = NAME
    # Neither a long wait nor a long fit shows anything here.
    for option, value in (("timeout", 0.2), ("max_epochs", 3)):
        if any(parameter.name == option for parameter in case.operation.query):
            case.query = (case.query or {}) | {option: value}
    case.call_and_validate(base_url=url, checks=CHECKS)
