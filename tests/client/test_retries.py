"""What the client does when the service is busy, silent or absent."""

import subprocess
import sys
from urllib.parse import urlsplit

import httpx2
import pytest

from tests.support.ports import ReservedPort
from tests.support.proxy import LostReply, Proxy
from tricklefit import Client, Overloaded, QueueWarning, TimedOut, TricklefitError, Unavailable
from tricklefit.client import transport


def test_a_lost_reply_never_learns_twice(create, live_url):
    model = create(1, rule="adaline")
    with Proxy(urlsplit(live_url).port) as proxy, Client(f"http://127.0.0.1:{proxy.port}") as flaky:
        flaky.model(model.name).info()
        traps = [LostReply(b"/samples"), LostReply(b"/samples")]
        for trap in traps:
            proxy.set_trap(trap)
        reply = flaky.model(model.name).learn([[1], [2]], [1, 2])
        assert all(trap.sprung for trap in traps)
    assert (reply.accepted, reply.position, model.info().accepted) == (2, 2, 2)


def test_a_callers_key_makes_a_whole_call_repeatable(create):
    model = create(1, rule="adaline")
    assert [model.learn([[1], [2]], [1, 2], idempotency_key="job-7").position for _ in range(2)] == [2, 2]


@pytest.fixture
def scripted(monkeypatch):
    """A client whose requests get the given replies in turn, with the requests and pauses that it made."""
    requests, pauses = [], []
    monkeypatch.setattr(transport.time, "sleep", pauses.append)

    def make(*replies):
        def answer(_, request):
            requests.append(request)
            return replies[len(requests) - 1]

        monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", answer)
        return Client("http://127.0.0.1", timeout=10), requests, pauses

    return make


def busy(seconds: int) -> httpx2.Response:
    problem = {"title": "Busy", "status": 429, "code": "backlog_full", "detail": "the backlog is full"}
    return httpx2.Response(429, json=problem, headers={"Retry-After": str(seconds)})


def test_429_is_honoured_with_the_same_key(scripted):
    queued = httpx2.Response(202, json={"accepted": 1, "position": 1})
    client, requests, pauses = scripted(busy(3), httpx2.Response(502, text="<html>"), queued)
    assert client.model("m").learn([1], 1, wait=False).accepted == 1
    assert pauses[0] == 3
    assert len({request.headers["Idempotency-Key"] for request in requests}) == 1


def test_429_is_raised_when_the_wait_would_pass_the_timeout(scripted):
    with pytest.raises(Overloaded, match="the backlog is full"):
        scripted(busy(60))[0].model("m").learn([1], 1)


def test_a_request_without_a_key_is_not_repeated(scripted):
    client, requests, _ = scripted(httpx2.Response(503))
    with pytest.raises(Unavailable):
        client.model("m").snapshot()
    assert len(requests) == 1


def test_another_kind_of_server_is_named_as_such(scripted):
    with pytest.raises(TricklefitError, match="not Tricklefit's"):
        scripted(httpx2.Response(200, text="<html>"))[0].rules()


def test_an_absent_service_is_named_without_its_password():
    port = ReservedPort()
    with Client(f"http://me:secret@127.0.0.1:{port.number}", timeout=0.1) as client:
        assert not client.healthy()
        with pytest.raises(Unavailable, match=rf"at http://127.0.0.1:{port.number} .*tricklefit up"):
            client.rules()
    port.close()


def test_a_queue_that_stands_still_is_warned_of_and_then_given_up_on(create, live_url):
    model = create(1, rule="adaline")
    model.pause()
    with pytest.warns(QueueWarning, match="paused"):
        model.learn([1], 1, wait=False)
    warnings = []
    with (
        Client(live_url, timeout=0.1, on_warning=warnings.append) as hasty,
        pytest.raises(TimedOut, match="paused"),
    ):
        hasty.model(model.name).wait()
    assert len(warnings) == 1
    model.resume()
    model.wait()
    assert model.info().learned == 1


def test_the_client_loads_no_server_library():
    code = (
        "import sys; from tricklefit import Client; print({'numba', 'redis', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
