"""What a text leaves behind."""

import asyncio
import io
import zipfile

import pytest

from tests.support.fake import fake_deployment
from tests.support.redis_servers import new_redis
from tricklefit.core.model import Model
from tricklefit.schema import ModelSpec
from tricklefit.store import catalog, erasure
from tricklefit.store.redis.connection import Connection
from tricklefit.values import words_of

TICKET = "Card 4111 1111 1111 1111, mail Jo.Doe+x@mail.example.org, password Tr0ubadour"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TICKET, "card longnumber mail emailaddress password tr0ubadour"),
        ("call +1 (555) 010-9999 or " + "\uff14" * 7, "call + longnumber or longnumber"),
        ("DE89 3704 0044 0532 0130 00", "delongnumber"),
        ("@support error 404 on 2 of 150000", "support error 404 on 2 of 150000"),
    ],
)
def test_addresses_and_long_numbers_become_their_kind(text, words):
    assert words_of(text, masked=True) == words


def test_addresses_and_long_numbers_never_reach_redis():
    with fake_deployment(worker=False) as app:
        model = app.create(
            rule="linear", task="binary", features={"body": "text"}, late_labels={"wait_seconds": 60}
        )
        model.ok("samples", {"x": [TICKET], "y": 1})
        model.ok("predict", f'id,body\n1,"{TICKET}"\n'.encode(), {"content-type": "text/csv"}, id="id")
        (queue,), (ids,) = app.redis.keys("*:queue"), app.redis.keys("*:ids")
        for stored in map(repr, (app.redis.xrange(queue), app.redis.hgetall(ids))):
            assert "card longnumber mail emailaddress" in stored and "1111" not in stored


def test_a_word_is_spelled_only_once_several_samples_have_had_it(app):
    model = app.create(rule="linear", task="binary", features={"body": "text"})
    model.learn({"x": [["refund please"], ["thanks a lot"]] * 4, "y": [1, 0] * 4})
    model.ok("fit", {"x": [[TICKET], ["refund"]], "y": [0, 1]}, max_epochs=20, tolerance=0, wait=True)
    words = [name for name in model.get("weights")["features"] if name.startswith("body:")]
    assert words == ["body:refund"]

    with zipfile.ZipFile(io.BytesIO(app.http.get(f"{model.path}/export").content)) as export:
        shown = repr([model.get("weights/strongest", limit=1000), *map(export.read, export.namelist())])
    assert "refund" in shown and "0ub" not in shown
    # Whoever sends a text is told about its own words.
    explanation = model.ok("predict", {"x": ["Tr0ubadour"]}, explain=True)["explanation"]
    assert explanation["inputs"][0]["words"]["tr0ubadour"] < 0

    public = app.create("public", "linear", {"body": "text"}, task="binary", private_text=False)
    public.learn({"x": ["order 12345678"], "y": 1})
    assert "body:12345678" in public.get("weights")["features"]


def test_a_deleted_model_leaves_the_disk(tmp_path):
    def on_disk(name):
        return any(
            name.encode() in path.read_bytes() for path in tmp_path.rglob("*.aof*") if path.is_file()
        ) or any(name.encode() in path.read_bytes() for path in tmp_path.rglob("*.rdb"))

    async def delete_one(url):
        connection = Connection(url)
        try:
            refs = [
                await catalog.create(connection, Model(ModelSpec(name=name, rule="adaline", features=1)))
                for name in ("kept-model", "gone-model")
            ]
            await catalog.delete(connection, refs[1])
            assert on_disk("gone-model")
            await erasure.erase_deleted(connection)
        finally:
            await connection.close()

    with new_redis(tmp_path) as server:
        asyncio.run(delete_one(server.url))
        assert on_disk("kept-model") and not on_disk("gone-model")
