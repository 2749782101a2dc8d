import json
import socket
from urllib.parse import urlsplit

import httpx2

from tests.support.fake import Handle, refusal
from tests.support.waiting import wait_until
from tricklefit import limits

KEY = {"idempotency-key": "k"}
LINES = [json.dumps({"x": [number], "y": number}).encode() + b"\n" for number in range(10)]


def test_lines_are_learned_while_the_request_is_open(live_url):
    with httpx2.Client(base_url=live_url) as http, httpx2.Client(base_url=live_url) as watcher:
        http.post("/v1/models", json={"name": "open-stream", "rule": "adaline", "features": 1})
        model = Handle(watcher, "open-stream")

        def slowly():
            yield LINES[0] + LINES[1][:5]
            assert model.get(min_position=1)["learned"] == 1
            yield LINES[1][5:] + LINES[2].rstrip()

        reply = http.post(f"{model.path}/stream?wait=true", content=slowly())
    assert (reply.status_code, reply.json()) == (200, {"accepted": 3, "position": 3})


def test_a_stream_that_is_cut_off_resumes_under_its_key(live_url):
    with httpx2.Client(base_url=live_url) as http:
        http.post("/v1/models", json={"name": "cut-stream", "rule": "adaline", "features": 1})
        model, address = Handle(http, "cut-stream"), urlsplit(live_url)
        head = f"POST {model.path}/stream HTTP/1.1\r\nHost: localhost\r\n"
        head += "Idempotency-Key: k\r\nContent-Length: 999\r\n\r\n"
        with socket.create_connection((address.hostname, address.port)) as connection:
            connection.sendall(head.encode() + b"".join(LINES[:4]) + LINES[4][:-3])
            wait_until(lambda: model.get()["accepted"] == 4, "the whole lines are in")
        assert model.ok("stream", b"".join(LINES), KEY, wait=True) == {"accepted": 10, "position": 10}


def test_an_error_says_how_many_lines_were_accepted(app):
    model = app.create(rule="adaline", features=1)
    problem = refusal(
        model.post("stream", b"".join([*LINES[:3], b"\n", b'{"x": [NaN], "y": 1}\n', LINES[3]]), KEY), 422
    )
    assert (problem["accepted"], problem["row"], problem["line"], problem["field"]) == (3, 3, 5, "x1")
    assert model.ok("stream", b"".join(LINES), KEY, wait=True)["position"] == 10

    straight = app.create("straight", "adaline", 1)
    straight.ok("stream", b"".join(LINES), wait=True)
    assert model.weights() == straight.weights()


def test_a_repeat_must_start_with_the_same_lines(app):
    model = app.create(rule="adaline", features=1)
    model.ok("stream", b"".join(LINES[:5]), KEY)
    assert model.ok("stream", b"".join(LINES[:5]), KEY) == {"accepted": 5, "position": 5}
    for lines in (LINES[1:], LINES[:4], []):
        refusal(model.post("stream", b"".join(lines), KEY), 409, "idempotency_key_reused")
    refusal(model.post("samples", LINES[0], KEY), 409)
    assert model.get()["accepted"] == 5


def test_an_endless_line_is_refused(app):
    model = app.create(rule="adaline", features=1)
    problem = refusal(model.post("stream", LINES[0] + b"7" * (limits.LINE_BYTES + 1)), 413, "line_too_long")
    assert (problem["accepted"], problem["line"]) == (1, 2)
