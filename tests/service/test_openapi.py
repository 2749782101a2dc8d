import json
from pathlib import Path

import schemathesis

from tricklefit_service.app import create_api

DOCUMENT = Path(__file__).parents[2] / "openapi" / "openapi.json"


def test_the_committed_document_is_the_generated_one():
    assert json.loads(DOCUMENT.read_text()) == create_api().openapi(), "run scripts/openapi"


def test_the_documents_examples_work(app):
    paths = json.loads(DOCUMENT.read_text())["paths"]
    model = app.create(late_labels={"wait_seconds": 60})
    for route in ("samples", "fit", "evaluate", "predict", "labels"):
        content = paths[f"/v1/models/{{name}}/{route}"]["post"]["requestBody"]["content"]
        for example in content["application/json"]["examples"].values():
            model.ok(route, example["value"])


def schemas_in(node):
    if isinstance(node, dict):
        if isinstance(node.get("type"), str | list) or "anyOf" in node:
            yield node
        node = [value for key, value in node.items() if key not in ("examples", "default")]
    for child in node if isinstance(node, list) else ():
        yield from schemas_in(child)


def test_the_types_are_ones_that_go_and_java_generators_can_use():
    document = create_api().openapi()
    for schema in schemas_in(document):
        if schema.get("type") in ("number", "integer"):
            assert schema["format"] in ("double", "int64")
        assert schema.get("items") != {} and "prefixItems" not in schema
        for field in schema.get("properties", {}).values():
            assert field.keys() & {"type", "anyOf", "$ref"}, field
        branches = [branch for branch in schema.get("anyOf", []) if branch != {"type": "null"}]
        if len(branches) > 1:
            assert schema in document["components"]["schemas"].values()
            assert not {"integer", "number"} <= {branch.get("type") for branch in branches}
            lists = [branch for branch in branches if "items" in branch]
            assert len(lists) <= 1 and not any("anyOf" in one["items"] for one in lists)
            assert not any(isinstance(branch.get("additionalProperties"), dict) for branch in branches)


def test_every_shape_of_prediction_follows_the_document(app):
    predict = schemathesis.openapi.from_dict(create_api().openapi())["/v1/models/{name}/predict"]["POST"]
    cases = [
        ({"rule": "perceptron"}, [], {}),
        ({"rule": "logistic", "task": "multiclass"}, [], {}),
        ({"rule": "logistic", "task": "multiclass"}, ["a", 2], {"output": "identity", "top_k": 2}),
        ({"rule": "logistic", "classes": [False, True]}, [False, True], {"explain": True}),
        ({"rule": "linear", "task": "regression"}, [0.5, 2.5] * 50, {"interval": 0.9}),
    ]
    for number, (spec, labels, query) in enumerate(cases):
        model = app.create(f"m{number}", features=2, **spec)
        model.learn([{"x": [at % 2, 1], "y": label} for at, label in enumerate(labels)])
        for x in ([1, 1], [[1, 1], [0, 1]]):
            reply = model.post("predict", {"x": x}, **query)
            assert reply.status_code == 200, reply.text
            predict.validate_response(reply)
