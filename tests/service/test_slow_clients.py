"""Clients that stall, on a real socket."""

import re
import socket
import threading
from contextlib import ExitStack
from unittest.mock import Mock

import httpx2
import pytest
import uvicorn

from tests.support.fake import AND, Handle, fake_deployment
from tests.support.waiting import wait_until
from tricklefit import limits
from tricklefit_service.app import create_app
from tricklefit_service.http import uvicorn_adapter

POST = b"POST /v1/models/m/%s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
def served():
    """A function that connects and sends, and the model."""
    with (
        fake_deployment(worker=False) as app,
        socket.create_server(("127.0.0.1", 0)) as listener,
        ExitStack() as stack,
    ):
        app.create()
        asgi, address = create_app(app.settings), listener.getsockname()
        server = uvicorn.Server(
            uvicorn.Config(asgi, http=uvicorn_adapter.Protocol, ws="none", log_config=None)
        )
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        wait_until(lambda: server.started, "the server runs")

        def send(data):
            connection = stack.enter_context(socket.create_connection(address, timeout=60))
            connection.sendall(data)
            return connection

        http = stack.enter_context(httpx2.Client(base_url=f"http://127.0.0.1:{address[1]}", timeout=60))
        yield send, Handle(http, "m")


def test_stalled_clients_hold_nothing_that_others_need(served):
    send, model = served
    for _ in range(50):
        for start in (b"POST /v1/mo", POST % (b"samples", 100), POST % (b"stream", 10**6) + b'{"x": [1'):
            send(start)
    assert model.ok("samples", AND)["position"] == 4


def test_a_stalled_body_gets_408(served, monkeypatch):
    monkeypatch.setattr(limits, "STALL_SECONDS", 0.05)
    assert served[0](POST % (b"samples", 5000) + b"[").recv(1000).startswith(b"HTTP/1.1 408")


def test_stalled_connections_are_closed_but_not_an_idle_stream(served, monkeypatch):
    monkeypatch.setattr(uvicorn_adapter, "CHECK_SECONDS", 0.5)
    send, line = served[0], b'{"x": [1, 1], "y": 1}\n'
    stream = send(POST % (b"stream", len(line)))
    for stalled in [send(b""), send(b"GET /hea"), send(POST % (b"samples", 100))]:
        assert stalled.recv(1000) == b""
    answered = send(POST % (b"samples", len(line)) + line)
    assert answered.recv(1000).startswith(b"HTTP/1.1 202")
    assert answered.recv(1000) == b""
    stream.sendall(line)
    assert stream.recv(1000).startswith(b"HTTP/1.1 202")


def test_the_reply_to_a_long_wait_counts_as_progress():
    connection = Mock(_body_bytes=0, cycle=Mock(response_complete=False, more_body=False))
    connection.transport.get_write_buffer_size.return_value = 0

    def check(last_seen):
        uvicorn_adapter.Protocol._check_stall(connection, last_seen)
        return connection.loop.call_later.call_args.args[-1]

    seen = check(check(None))
    connection.cycle.response_complete = True
    seen = check(seen)
    assert not connection.transport.abort.called
    check(seen)
    assert connection.transport.abort.called


def test_pipelined_chunked_and_closing_requests_are_answered_in_order(served):
    body = b'{"x": [1, 1], "y": 1}'
    plain = POST % (b"samples", len(body)) + body
    chunked = (POST % (b"samples", 0)).replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
    chunked += b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
    last = plain.replace(b"Host:", b"Connection: close\r\nHost:")
    with served[0](plain + chunked + POST % (b"samples", 1) + b"{" + last).makefile("rb") as replies:
        text = replies.read()
    assert re.findall(rb"HTTP/1.1 (\d+)", text) == [b"202", b"202", b"400", b"202"]
    assert re.findall(rb'"position":(\d+)', text) == [b"1", b"2", b"3"]


def test_an_endless_header_is_refused(served):
    connection = served[0](b"GET /healthz HTTP/1.1\r\nCookie: " + b"a" * (limits.HEAD_BYTES - 20))
    assert connection.recv(1000).startswith(b"HTTP/1.1 400")


def test_an_oversized_body_is_refused_before_it_is_sent(served):
    assert served[0](POST % (b"samples", 10**12)).recv(1000).startswith(b"HTTP/1.1 413")


def test_a_waiter_that_hangs_up_frees_its_place(served, monkeypatch):
    monkeypatch.setattr(limits, "WAITERS", 1)
    send, model = served

    def status():
        return model.post("predict", {"x": [1, 1]}, min_position=9, timeout=0).status_code

    body = b'{"x": [1, 1], "y": 1}'
    waiter = send(POST % (b"samples?wait=true&timeout=600", len(body)) + body)
    wait_until(lambda: model.get()["accepted"] and status() == 429, "the place is taken")
    waiter.close()
    wait_until(lambda: status() == 408, "the place is free")
