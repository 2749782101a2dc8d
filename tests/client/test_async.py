"""`AsyncClient` against a real service."""

import asyncio
import inspect
import threading
import time
from functools import wraps
from itertools import count
from urllib.parse import urlsplit

import httpx2
import numpy as np
import pytest

from tests.support.proxy import LostReply, Proxy
from tricklefit import AsyncClient, AsyncModel, Client, Invalid, Model, NotFound
from tricklefit.ingest import cutting

X = np.random.default_rng(0).normal(size=(3000, 2))
Y = X @ [1, 2]


def on_loop(test):
    """Runs an async test, which must leave no task behind."""

    async def checked(**fixtures):
        async with asyncio.timeout(30):
            await test(**fixtures)
        assert asyncio.all_tasks() == {asyncio.current_task()}

    return wraps(test)(lambda **fixtures: asyncio.run(checked(**fixtures)))


async def drawn(items):
    for item in items:
        yield item


@pytest.mark.parametrize(("plain", "twin"), [(Client, AsyncClient), (Model, AsyncModel)])
def test_every_method_has_its_twin(plain, twin):
    def methods(kind):
        names = [name for name in dir(kind) if not name.startswith("_")]
        return {name: inspect.signature(getattr(kind, name)).parameters for name in names}

    assert methods(twin) == methods(plain)
    assert inspect.signature(AsyncClient) == inspect.signature(Client)


@pytest.mark.parametrize(
    "arguments",
    [
        lambda: (X, Y),
        lambda: (zip(X, Y, strict=True),),
        lambda: (drawn(zip(X, Y, strict=True)),),
        lambda: (drawn(X), Y),
        lambda: (drawn([(X[:1000], Y[:1000]), (X[1000:], Y[1000:])]),),
        lambda: (iter([(X[:1000], Y[:1000]), (X[1000:], Y[1000:])]),),
    ],
)
@on_loop
async def test_it_learns_the_same_bits(create, live_url, monkeypatch, arguments):
    monkeypatch.setattr(cutting, "BATCH_BYTES", 20_000)
    plain = create(2, rule="adaline")
    async with AsyncClient(live_url) as client:
        model = await client.model(plain.name).clone(f"{plain.name}-twin")
        assert (await model.learn(*arguments())).accepted == plain.learn(X, Y).accepted
        assert (await model.predict(X)).y == plain.predict(X).y


@on_loop
async def test_models_are_made_listed_and_missed(create, live_url, tmp_path):
    name = create(1, rule="adaline").name
    async with AsyncClient(live_url) as client:
        (tmp_path / "export").write_bytes(await client.model(name).export())
        copy = await client.import_model(f"{name}-copy", tmp_path / "export")
        assert [model.name async for model in client.models(name)] == [name, copy.name]
        await copy.delete()
        with pytest.raises(NotFound):
            await copy.info()


@on_loop
async def test_hundreds_of_calls_wait_at_once_without_threads(create, live_url):
    name, threads = create(1, rule="adaline").name, threading.active_count()
    async with AsyncClient(live_url) as client:
        model = client.model(name)
        await model.learn([1], 1)
        readers = [asyncio.create_task(model.predict([1], min_position=301)) for _ in range(200)]
        writes = await asyncio.gather(*(model.learn([1], 1, wait=False) for _ in range(300)))
        assert threading.active_count() <= threads + 2
        assert sorted(reply.position for reply in writes) == list(range(2, 302))
        assert {reply.position for reply in await asyncio.gather(*readers)} == {301}


@on_loop
async def test_a_lost_reply_never_learns_twice(create, live_url):
    plain = create(1, rule="adaline")
    with Proxy(urlsplit(live_url).port) as proxy:
        async with AsyncClient(f"http://127.0.0.1:{proxy.port}") as client:
            proxy.set_trap(trap := LostReply(b"/samples"))
            await client.model(plain.name).learn([[1], [2]], [1, 2])
    assert trap.sprung and plain.info().accepted == 2


@on_loop
async def test_the_pause_before_a_retry_can_be_cancelled(monkeypatch):
    async def busy(*_):
        return httpx2.Response(429, headers={"Retry-After": "20"})

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", busy)
    started = time.monotonic()
    async with AsyncClient("http://127.0.0.1") as client:
        for samples in ([([1], 1)], drawn([([1], 1)])):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.model("m").learn(samples), 0.1)
    assert time.monotonic() - started < 10


@on_loop
async def test_a_plain_iterator_that_blocks_leaves_the_loop_free(create, live_url):
    released = threading.Event()

    def samples():
        yield [1], 1
        assert released.wait(10)
        yield [2], 2

    async with AsyncClient(live_url) as client:
        model = client.model(create(1, rule="adaline").name)
        learning = asyncio.create_task(model.learn(samples()))
        await model.wait(1)
        released.set()
        assert (await learning).accepted == 2


@pytest.mark.parametrize("kind", [iter, drawn])
@on_loop
async def test_a_cancelled_stream_is_no_longer_drawn_or_sent(create, live_url, kind):
    numbers = count()
    samples = kind(([1], 1) for _ in numbers)
    async with AsyncClient(live_url) as client:
        model = client.model(create(1, rule="adaline").name)
        learning = asyncio.create_task(model.learn(samples))
        await model.wait(1)
        learning.cancel()
        await asyncio.wait([learning])
        assert learning.cancelled()
        assert asyncio.all_tasks() == {asyncio.current_task()}
        stopped_at = next(numbers)
        await asyncio.sleep(0.1)
        assert next(numbers) <= stopped_at + 2


@on_loop
async def test_what_an_async_iterator_gave_before_it_failed_is_sent(create, live_url):
    plain = create(1, rule="adaline")
    async with AsyncClient(live_url) as client:
        with pytest.raises(Invalid) as refusal:
            await client.model(plain.name).learn(drawn([([1], 1), ([2], 2), "three"]))
    assert (refusal.value.where["row"], refusal.value.where["accepted"], plain.info().accepted) == (2, 2, 2)


@on_loop
async def test_cancelling_a_fit_calls_it_off(create, live_url):
    plain, waits = create(1, rule="adaline"), asyncio.Event()
    plain.pause()
    async with AsyncClient(live_url, on_warning=lambda _: waits.set()) as client:
        fitting = asyncio.create_task(client.model(plain.name).fit([[1], [2]], [1, 2]))
        await waits.wait()
        fitting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await fitting
    plain.resume()
    plain.wait()
    assert plain.fit_result(plain.info().position).status == "cancelled"
