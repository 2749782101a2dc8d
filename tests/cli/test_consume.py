"""`tricklefit consume` as real processes, against librdkafka's test broker."""

import io
import json
import signal
import sys
from contextlib import ExitStack, closing
from itertools import count

import numpy as np
import pytest
from confluent_kafka import Producer

from tests.support.kafka import Broker
from tests.support.ports import ReservedPort
from tests.support.processes import Api, Server, clean_environment
from tests.support.waiting import wait_until
from tricklefit import limits
from tricklefit.cli.supervisor.guarded_process import TRICKLEFIT
from tricklefit.core.persistence import entries
from tricklefit.store.key_names import ModelRef

# The test broker holds each empty fetch, and each rebalance, for as long as it may.
QUICK = ["-Xfetch.wait.max.ms=20", "-Xsession.timeout.ms=1500", "-Xheartbeat.interval.ms=100"]


@pytest.fixture
def broker():
    with Broker() as started:
        started.create("t")
        yield started


@pytest.fixture
def consume(live_url, name, broker, tmp_path):
    """Starts a consumer of the topic `t`."""
    numbers = count()
    with ExitStack() as stack:

        def start(*options, brokers=broker.address, url=live_url, quick=QUICK):
            command = [*TRICKLEFIT, "consume", name, "--brokers", brokers, "--topic", "t", *quick, *options]
            log = tmp_path / f"consumer-{next(numbers)}.log"
            return stack.enter_context(Server(command, log, clean_environment(url=url)))

        yield start


def sample(offset, partition=0):
    return {"x": [partition, offset], "y": (offset * 7 + partition) % 13}


def messages(offsets, partition=0):
    return [json.dumps(sample(offset, partition)).encode() for offset in offsets]


def state(model):
    model.wait()
    with np.load(io.BytesIO(model.export())) as file:
        return {name: file[name].tobytes() for name in file if name != "header"}


def assert_replays(client, model, samples, features=2, **spec):
    serial = client.create(f"{model.name}-serial", features, **{"rule": "rls"} | spec)
    serial.learn(samples)
    assert state(model) == state(serial)


def reach(consumer, model, offsets):
    consumer.wait_for(lambda: sum(model.info().sources.values()) >= offsets, f"{offsets} offsets are taken")


def left_out(consumer):
    """Stops a consumer that has --json, and gives each report's code by its offset."""
    assert consumer.stop() == 0
    lines = [json.loads(line) for line in consumer.log.splitlines() if line.startswith('{"topic": "t"')]
    assert len({line["offset"] for line in lines}) == len(lines)
    return {line["offset"]: line["code"] for line in lines}


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param(QUICK, id="eager"),
        pytest.param(
            [*QUICK, "-Xpartition.assignment.strategy=cooperative-sticky"],
            id="cooperative",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_kills_and_rebalances_leave_a_serial_replay(live_system, client, name, broker, consume, settings):
    broker.delete("t")
    broker.create("t", partitions=4)
    model, producer, sent = client.create(name, 2, rule="rls"), broker.producer(), 0
    # The queue then shows the order in which the partitions were mixed.
    model.pause()

    def flow_until(consumer, check, what):
        def step():
            nonlocal sent
            for partition in range(4):
                for value in messages(range(sent, sent + 10), partition):
                    producer.produce("t", value, partition=partition)
            sent += 10
            return check()

        consumer.wait_for(step, what)

    def flow_until_read(consumer):
        flow_until(consumer, lambda: "Reading" in consumer.log, "it has partitions")
        mark = 4 * sent
        flow_until(consumer, lambda: model.info().accepted > mark, "it has caught up")

    first = consume("-Xgroup.id=g", quick=settings)
    flow_until_read(first)
    second = consume("-Xgroup.id=g", quick=settings)
    flow_until_read(second)
    first.restart()
    flow_until_read(first)
    second.kill()
    assert producer.flush(30) == 0
    reach(first, model, 4 * sent)
    assert "from offset 0." not in first.log + second.log
    wait_until(lambda: broker.committed("g", "t") == sent, "the group's offset follows")
    assert first.stop() == 0

    key = ModelRef(model.info().id).key("queue")
    with live_system.redis.node_for(key).client() as redis:
        queued = redis.xrange(key)
        packed = [fields.get(b"data") or redis.get(fields[b"blob"]) for _, fields in queued]
    order = np.concatenate([entries.decode(one).numbers for one in packed]).astype(int).tolist()
    for partition in range(4):
        assert [offset for number, offset in order if number == partition] == list(range(sent))
    model.resume()
    assert_replays(client, model, [sample(offset, partition) for partition, offset in order])


def test_bad_messages_are_reported_and_stop_nothing(client, name, broker, consume):
    bad = {
        b"not json": "malformed_body",
        None: "tombstone",
        b" \n": "malformed_body",
        b"\xff\xfe\x00": "malformed_body",
        b"\n".join(messages([1, 2])): "malformed_body",
        b'{"x": [1, "one"], "y": 1}': "not_a_number",
        b'{"x": [[1, 1], [2, 2]], "y": [1, 1]}': "not_a_number",
        b'{"x": [1, 1], "y": 1%s}' % (b" " * limits.LINE_BYTES): "line_too_long",
    }
    values, expected = [], {}
    # More bad rows than a reply names, and more gaps than a request holds.
    for value in [*bad, *[b"{}"] * 150, *[None] * 450]:
        values += [json.dumps(sample(len(values)), indent=1).encode(), value]
        expected[len(values) - 1] = bad.get(value, "wrong_type")
    broker.produce("t", values)
    model, consumer = client.create(name, 2, rule="rls"), consume("--json")
    reach(consumer, model, len(values))
    assert left_out(consumer) == expected
    assert_replays(client, model, [sample(offset) for offset in range(0, len(values), 2)])


def test_flat_records_and_a_class_too_many(client, name, broker, consume):
    features = {"age": "number", "plan": "category"}
    spec = {"rule": "multiclass_perceptron"}
    samples = [{"x": [1, "a"], "y": f"c{number}"} for number in range(limits.CLASSES)]
    model = client.create(name, features, **spec)
    model.learn(samples)
    records = [
        {"plan": "c", "age": 3, "kind": "c0", "other": [1]},
        {"age": 1, "plan": "a", "kind": "one too many"},
        {"AGE": 2, "Kind": "c1"},
        {"age": float("nan"), "plan": "b", "kind": "c2"},
        {"age": float("inf"), "kind": "c2"},
        {"age": 1},
        {"kind": "c1"},
        [1],
    ]
    broker.produce("t", [json.dumps(record).encode() for record in records])
    consumer = consume("--target", "kind")
    reach(consumer, model, len(records))
    assert consumer.stop() == 0
    for words in [
        "topic t, partition 0, offset 1, field 'y': the new labels would take the model past its limit",
        "offset 4, field 'age': inf is not a finite number",
        "offset 5: the record has no 'kind'; its fields are ['age']",
        "offset 6: the record has no field among ['age', 'plan']",
        "offset 7: expected a flat record",
        "some records lack ['plan']",
        "3 messages accepted and 5 left out",
    ]:
        assert words in consumer.log
    samples += [{"x": [3, "c"], "y": "c0"}, {"x": [2, None], "y": "c1"}, {"x": [None, "b"], "y": "c2"}]
    assert_replays(client, model, samples, features, **spec)


def test_late_labels(client, name, broker, consume):
    model = client.create(name, 2, rule="perceptron", late_labels={"wait_seconds": 600})
    model.predict([[1, 1], [2, 2], [3, 3]], id=["a", "b", "c"])
    labels = [("a", 1), ("nobody", 1), ("b", "no such class"), ("a", 1), ("a", -1), ("c", -1)]
    values = [json.dumps({"id": id_, "y": y}).encode() for id_, y in labels]
    broker.produce("t", [b'{"id": "b", "y": 1}, {"id": "c", "y": 1}', *values])
    consumer = consume("--labels", "--json")
    reach(consumer, model, 7)
    assert left_out(consumer) == {0: "malformed_body", 3: "unknown_label", 5: "conflict"}
    assert (model.info().accepted, model.info().pending) == (2, 1)


def test_a_topic_or_model_that_is_made_again_is_read_from_its_start(client, name, broker, consume):
    broker.produce("t", messages(range(5)))
    model, consumer = client.create(name, 2, rule="rls"), consume()
    reach(consumer, model, 5)
    # The new topic is past the old offset before the consumer sees it.
    consumer.freeze()
    broker.delete("t")
    broker.create("t")
    broker.produce("t", messages(range(10, 18)))
    consumer.thaw()
    reach(consumer, model, 13)
    assert_replays(client, model, [sample(offset) for offset in [*range(5), *range(10, 18)]])

    consumer.freeze()
    model.delete()
    model = client.create(name, 2, rule="rls")
    broker.produce("t", messages([18]))
    consumer.thaw()
    reach(consumer, model, 9)
    assert model.info().accepted == 9


@pytest.mark.slow
def test_two_clusters_with_one_topic_name_and_messages_lost_to_retention(client, name, consume):
    model = client.create(name, 2, rule="rls")
    with Broker(topic_ids=False) as one, Broker(topic_ids=False) as other:
        for cluster in (one, other):
            cluster.create("t")
            cluster.produce("t", messages(range(5)))
        consumers = [consume(brokers=cluster.address) for cluster in (one, other)]
        reach(consumers[0], model, 10)
        assert [consumer.stop() for consumer in consumers] == [0, 0]
        assert model.info().accepted == 10

        one.produce("t", messages(range(5, 8)))
        one.produce("t", messages([8]))
        one.delete_before("t", 8)
        other.delete("t")
        other.create("t")
        other.produce("t", messages([0]))
        behind, ahead = (consume("-Xgroup.id=new", brokers=cluster.address) for cluster in (one, other))
        reach(behind, model, 14)
        assert "Kafka deleted offsets 5 to 7 before they were read" in behind.log
        assert ahead.wait_exit() == 1
        assert "has gone back from offset 5 to 0" in ahead.log and "--source-suffix" in ahead.log
        reach(consume("--source-suffix=2", brokers=other.address), model, 15)
        assert model.info().accepted == 12


@pytest.mark.slow
def test_a_full_backlog_and_an_outage_are_waited_out(live_system, client, name, consume, tmp_path):
    producer = Producer({"test.mock.num.brokers": 1})
    [address] = [f"{one.host}:{one.port}" for one in producer.list_topics(timeout=30).brokers.values()]

    def produce(offsets):
        for value in messages(offsets):
            producer.produce("t", value, partition=0)
        assert producer.flush(30) == 0

    model = client.create(name, 2, rule="rls")
    model.pause()
    produce(range(100))
    with Api(live_system.redis_url, tmp_path / "api.log", max_backlog_bytes=1) as api:
        consumer = consume(brokers=address, url=api.url, quick=[])
        reach(consumer, model, 1)
        produce(range(100, 200))
        consumer.wait_for(lambda: "backlog is full" in consumer.log, "it has been refused for a while")
        assert model.info().accepted <= 100
        model.resume()
        reach(consumer, model, 200)
        api.kill()
        produce(range(200, 300))
        consumer.wait_for(lambda: "no answer from the service" in consumer.log, "it misses the service")
        api.restart()
        reach(consumer, model, 300)
    assert_replays(client, model, [sample(offset) for offset in range(300)])


@pytest.mark.slow
def test_brokers_that_are_away_are_waited_for_but_hold_up_no_stop(client, name, broker, consume):
    model = client.create(name, 2, rule="rls")
    consumer = consume("--timeout=1", "-Xgroup.protocol=consumer", quick=[])
    consumer.wait_for(lambda: "Reading" in consumer.log, "it has the partition")
    broker.go_down()
    consumer.wait_for(lambda: "no answer from Kafka" in consumer.log, "it misses the broker")
    broker.come_back()
    broker.produce("t", messages(range(3)))
    reach(consumer, model, 3)
    broker.go_down()
    consumer.send(signal.SIGTERM)
    wait_until(lambda: not consumer.running, "it stops within Compose's grace period", seconds=30)
    assert consumer.wait_exit() == 0


def test_what_cannot_start_says_why_and_shows_no_secret(run, client, name, broker, tmp_path, monkeypatch):
    def refused(*options, model=name, brokers=broker.address, topic="t", code=1):
        output = run("consume", model, "--brokers", brokers, "--topic", topic, *options, code=code).output
        assert "hunter2" not in output
        return output

    client.create(name, 2, rule="rls")
    assert "no model named 'nobody'" in refused(model="nobody")
    assert "has no topic 'other'" in refused(topic="other")
    assert "--brokers is empty" in refused(brokers="", code=2)
    assert "--wait-seconds" in refused("--labels")
    assert "one of the model's features" in refused("--target=x1")
    with closing(ReservedPort()) as port:
        output = refused("--timeout=0.3", brokers=f"127.0.0.1:{port.number}")
    assert "no answer from Kafka at 127.0.0.1" in output and "Connection refused" in output

    assert "-X number 1: expected KEY=VALUE" in refused("-X", "sasl.password hunter2")
    assert 'No such configuration property: "sasl.passwrd"' in refused("-X", "sasl.passwrd=hunter2")
    file = tmp_path / "kafka.properties"
    file.write_text("# Ours\nsecurity.protocol = sasl_plaintext\nsasl.username=me\nsasl.password=hunter2\n")
    options = ["--properties", str(file), "--timeout=0.5"]
    assert "SASL mechanism: [redacted]" in refused(*options, "-Xsasl.mechanism=hunter2")
    # The test broker has no SASL, so this refusal shows that the settings were used.
    assert "SASL" in refused(*options, "-Xsasl.mechanism=PLAIN")
    assert "sasl.password" in refused(*options, "-Xsasl.mechanism=PLAIN", "-Xdebug=all")

    monkeypatch.setitem(sys.modules, "confluent_kafka", None)
    assert "tricklefit[kafka]" in refused()
