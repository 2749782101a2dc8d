"""The Open Inference Protocol, mostly as NVIDIA's tritonclient speaks it."""

import json
import uuid

import httpx2
import numpy as np
import pytest
from tritonclient.http import InferenceServerClient, InferInput, InferRequestedOutput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.fake import fake_deployment
from tricklefit import Client

X = np.random.default_rng(0).normal(size=(3000, 2))


@pytest.fixture(scope="module")
def create(live_url):
    with Client(live_url) as client:
        yield lambda *features, **spec: client.create(f"v2-{uuid.uuid4().hex}", *features, **spec)


@pytest.fixture(scope="module")
def triton(live_url):
    with InferenceServerClient(live_url.removeprefix("http://")) as client:
        yield client


@pytest.fixture(scope="module")
def model(create):
    model = create(["a", "b"], rule="logistic", classes=[0, 1])
    model.learn(X, (X[:, 0] > X[:, 1]).astype(int))
    return model


def inputs(binary=True, **arrays):
    return [
        InferInput(name, values.shape, np_to_triton_dtype(values.dtype)).set_data_from_numpy(values, binary)
        for name, values in arrays.items()
    ]


def test_health_and_metadata(triton, model):
    assert triton.is_server_live() and triton.is_server_ready() and triton.is_model_ready(model.name)
    assert not triton.is_model_ready("absent")
    assert triton.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    metadata = triton.get_model_metadata(model.name)
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP64", "shape": [-1, 2]}]
    given = triton.infer(model.name, inputs(x=X[:1])).get_response()["outputs"]
    assert [(one["name"], one["datatype"]) for one in given] == [
        (one["name"], one["datatype"]) for one in metadata["outputs"]
    ]
    assert given[0]["name"] == "y"


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("rows", [0, 1, 3000])
@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i1", "u8", "?"])
def test_numbers_get_the_bits_of_predict(triton, model, dtype, rows, binary):
    x = (abs(X[:rows]) * 3).astype(dtype)
    if x.dtype.kind == "f":
        x[:1, 0] = np.nan
    expected = model.predict(x.astype(float).tolist() or [[0, 0]])
    outputs = [InferRequestedOutput("probability", binary), InferRequestedOutput("y", not binary)]
    for given in (inputs(binary, x=x), inputs(binary, b=x[:, 1:], a=x[:, 0])):
        result = triton.infer(model.name, given, outputs=outputs, request_id="7")
        assert result.as_numpy("y").tolist() == expected.y[:rows]
        assert result.as_numpy("probability").tolist() == expected.probability[:rows]
        assert (result.get_response()["id"], result.as_numpy("score")) == ("7", None)


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dated", [True, False])
def test_text_goes_both_ways(triton, create, binary, dated):
    features = {"x": "number", "plan": "category", "body": "text"} | ({"at": "datetime"} if dated else {})
    rows = [[1.5, "größe", "no refund", "2025-03-01T10:00"], [2.0, "", "thanks", "2025-03-02T11:00"]]
    rows = [row[: len(features)] for row in rows]
    model = create(features, rule="logistic", task="multiclass")
    model.learn(rows * 5, ["bad", "très bien"] * 5)
    described = triton.get_model_metadata(model.name)
    assert [one["name"] for one in described["inputs"]] == list(features)
    assert described["outputs"][0]["datatype"] == "BYTES"
    texts = np.array(rows).astype(object)
    by_name = dict(zip(features, texts.T, strict=True)) | {"x": np.array([1.5, 2])}
    for given in (by_name, {"x": texts}):
        result = triton.infer(model.name, inputs(binary, **given))
        assert [label.decode() for label in result.as_numpy("y")] == ["bad", "très bien"]
        assert result.as_numpy("score").tolist() == model.predict(rows).score
    scores = triton.infer(model.name, inputs(**by_name), parameters={"output": "identity"})
    assert scores.as_numpy("y").tolist() == model.predict(rows, output="identity").y
    assert scores.as_numpy("classes").tolist() == [b"bad", "très bien".encode()]


def test_an_undecided_class_is_nan(triton, create):
    model = create(2, rule="perceptron")
    assert model.predict([1, 1]).y is None
    assert np.isnan(triton.infer(model.name, inputs(x=np.ones(2))).as_numpy("y")).tolist() == [True]


def test_intervals_positions_and_ids(triton, create):
    model = create(2, rule="linear", task="regression", late_labels={"wait_seconds": 60})
    position = model.learn(X, X[:, 0], wait=False).position
    given = inputs(x=X[:2], id=np.array(["p", "q"], object))
    parameters = {"interval": 0.9, "min_position": position}
    result = triton.infer(model.name, given, parameters=parameters, request_compression_algorithm="gzip")
    assert result.get_response()["parameters"] == {"position": position}
    assert result.as_numpy("interval").tolist() == model.predict(X[:2], interval=0.9).interval
    assert model.label({"q": 1}).accepted == 1


@pytest.mark.parametrize(
    ("arrays", "how", "message"),
    [
        ({"x": np.ones((1, 3))}, {}, r"takes \[rows, 2\]"),
        ({"a": np.ones(1)}, {}, "no column 'b'"),
        ({"a": np.ones(1), "b": np.ones(2)}, {}, "2 rows"),
        ({"a": np.ones(1), "x": np.ones((1, 2))}, {}, "not both"),
        ({"x": np.array([[1, 1], [1, np.inf]])}, {}, "row 1.*'b'.*finite"),
        ({"x": np.array([[b"1", b"\xff"]], object)}, {}, "UTF-8"),
        ({"x": X[:1]}, {"outputs": [InferRequestedOutput("z")]}, "no output 'z'"),
        ({"x": X[:1]}, {"parameters": {"treshold": 0.5}}, "treshold.*no such field"),
        ({"x": X[:1]}, {"parameters": {"top_k": 2}}, "only /predict"),
        ({"x": X[:1]}, {"model_version": "1"}, "Not Found"),
    ],
)
def test_faults_reach_the_client_in_words(triton, model, arrays, how, message):
    with pytest.raises(InferenceServerException, match=rf"^\[4..\] .*{message}"):
        triton.infer(model.name, inputs(**arrays), **how)


@pytest.mark.parametrize(
    ("fields", "tail", "status", "message"),
    [
        ({"data": [[1, None]]}, b"", 200, None),
        ({"data": [1, None], "datatype": "INT8"}, b"", 200, None),
        ({"data": [1]}, b"", 422, "takes 2 values"),
        ({"data": [[1], [2]]}, b"", 422, "shape"),
        ({"data": [1, "2"]}, b"", 422, "'2' is not of the datatype"),
        ({"data": [1, 300], "datatype": "INT8"}, b"", 422, "out of range"),
        ({"data": ["1", "\ud800"], "datatype": "BYTES"}, b"", 422, "Unicode"),
        ({"data": [1, 2], "datatype": "FP8"}, b"", 422, "datatype"),
        ({"data": [], "shape": [2**30, 2]}, b"", 413, "smaller batches"),
        ({}, b"", 422, "either data"),
        ({"parameters": {"binary_data_size": 16}}, bytes(8), 400, "only 8 bytes"),
        ({"parameters": {"binary_data_size": 8}}, bytes(8), 422, "takes 16 bytes"),
        ({"parameters": {"binary_data_size": 16}}, bytes(17), 400, "no input"),
        ({"parameters": {"binary_data_size": 5}, "datatype": "BYTES"}, b"\x09\0\0\0a", 400, "do not add up"),
    ],
)
def test_requests_that_no_client_library_would_make(live_url, model, fields, tail, status, message):
    head = json.dumps({"inputs": [{"name": "x", "shape": [1, 2], "datatype": "FP64"} | fields]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))}
    with httpx2.Client(base_url=live_url, trust_env=False) as http:
        reply = http.post(f"/v2/models/{model.name}/infer", content=head + tail, headers=headers)
    assert reply.status_code == status
    if message:
        assert message in reply.json()["error"]
    else:
        assert reply.json()["outputs"][1]["data"] == [model.predict([1, None]).score]


def test_an_id_that_cannot_be_repeated_is_refused(live_url, model):
    x = {"name": "x", "shape": [2], "datatype": "FP64", "data": [1, 1]}
    with httpx2.Client(base_url=live_url, trust_env=False) as http:
        reply = http.post(
            f"/v2/models/{model.name}/infer", content=json.dumps({"id": "\ud800", "inputs": [x]})
        )
    assert reply.status_code == 422 and "field 'id'" in reply.json()["error"]


def test_the_services_limit_on_a_body_holds():
    with fake_deployment(worker=False, max_body_bytes=100) as app:
        app.create("m")
        reply = app.http.post("/v2/models/m/infer", content=b" " * 101)
    assert (reply.status_code, reply.json()["code"]) == (413, "body_too_large")
