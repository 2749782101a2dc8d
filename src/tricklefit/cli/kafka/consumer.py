"""The consumer's loop: membership of the group, batches of messages, and what to do when either end changes.

Each partition is a source of the model, so a message that is sent twice is learned once. What is left to this loop is
never to skip one: it reads each partition from the model's offset, and under a source that is this topic's alone.
"""

import threading
import time
from contextlib import suppress

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

from tricklefit.cli.kafka.delivery import Delivery, Partition
from tricklefit.cli.kafka.reporting import Reporter
from tricklefit.cli.kafka.topic import Topic, TopicMissing
from tricklefit.cli.terminal import note
from tricklefit.errors import Conflict, Overloaded, TimedOut, TricklefitError, Unavailable
from tricklefit.limits import MIB

_TEMPORARY = (Unavailable, Overloaded, TimedOut)
_IDLE_SECONDS = 0.2
# A batch is sent once it is this large, or this long after its first message if no more are waiting.
_BATCH_MESSAGES, _BATCH_BYTES, _LINGER_SECONDS = 20_000, 4 * MIB, 0.01
_CHECK_SECONDS = _LEAVE_SECONDS = 5
_TO_READ_ANEW = "to read all that the topic holds now, give a new --source-suffix"


class _StartOver(Exception):
    """The topic or the model is no longer the one that the offsets in hand belong to."""


class TopicConsumer:
    def __init__(self, topic: Topic, delivery: Delivery, reporter: Reporter, source_suffix: str) -> None:
        self._topic, self._delivery, self._reporter, self._suffix = topic, delivery, reporter, source_suffix
        self._partitions: dict[int, Partition] = {}
        self._stopping = False

    def stop(self) -> None:
        """`run` returns once the batch in hand is sent."""
        self._stopping = True

    def run(self) -> None:
        """At the start, a missing topic or a silent server is an error. Later it is waited for."""
        self._look_up()
        while not self._stopping:
            try:
                self._consume()
            except _StartOver as reason:
                note(f"Starting over: {reason}.")
                while not self._stopping:
                    try:
                        self._look_up()
                        break
                    except _TEMPORARY as error:
                        self._wait_after(error)

    def _look_up(self) -> None:
        self._model = self._delivery.model()
        self._delivery.prepare(self._model)
        self._identity = self._topic.identity()
        if not self._identity.topic_id:
            self._reporter.warn(
                "the brokers give the topic no id, so if it is deleted and created again, that can go unnoticed"
            )

    def _consume(self) -> None:
        # With the id, two deployments that have a model of the same name never split the partitions between them.
        model, route = self._model, self._delivery.form.route
        consumer = self._topic.consumer(f"tricklefit.{model.name}.{model.id}.{route}.{self._topic.name}")
        check_at = time.monotonic() + _CHECK_SECONDS
        try:
            consumer.subscribe([self._topic.name], on_assign=self._on_assign, on_revoke=self._on_revoke)
            while not self._stopping:
                self._gather(consumer)
                try:
                    self._send(consumer)
                    if time.monotonic() >= check_at:
                        check_at = time.monotonic() + _CHECK_SECONDS
                        self._reporter.totals()
                        self._check_model()
                        self._check_topic()
                        self._store_offsets(consumer)
                except _TEMPORARY as error:
                    self._rewind(consumer)
                    self._wait_after(error)
        finally:
            # Leaving the group takes most of a minute if the brokers are away, and a stop need not wait for that.
            closing = threading.Thread(target=consumer.close, daemon=True)
            closing.start()
            closing.join(_LEAVE_SECONDS if self._stopping else None)
            self._partitions.clear()

    def _wait_after(self, error: TricklefitError) -> None:
        self._reporter.warn(f"{error.detail}; trying again", error.code)
        time.sleep(1)

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        # If this fails, older offsets do: the model passes over what it has. The next check meets the error again.
        with suppress(TricklefitError, _StartOver):
            self._check_model()
        for one in assigned:
            source = self._source_of(one.partition)
            offset = self._model.sources.get(source, 0)
            self._partitions[one.partition] = Partition(one.partition, source, offset, offset)
            one.offset = offset or OFFSET_BEGINNING
            note(f"Reading topic {self._topic.name}, partition {one.partition}, from offset {offset}.")
        if self._topic.incremental:
            consumer.incremental_assign(assigned)
        else:
            consumer.assign(assigned)

    def _on_revoke(self, _: Consumer, revoked: list[TopicPartition]) -> None:
        """Messages that were not sent are dropped, since the next owner starts from the model's offset."""
        for one in revoked:
            self._partitions.pop(one.partition, None)

    def _source_of(self, partition: int) -> str:
        """It names the format too, so that a run with the wrong --target or --labels uses up no messages."""
        cluster_id, topic_id = self._identity
        parts = (
            "kafka",
            self._topic.name,
            str(partition),
            self._delivery.form.name,
            self._suffix,
            cluster_id,
        )
        without_id = ":".join(filter(None, parts))
        # Brokers that begin to give ids, after an upgrade, must not cause the topic to be read again.
        if without_id in self._model.sources:
            return without_id
        if not topic_id and any(source.startswith(f"{without_id}:") for source in self._model.sources):
            raise Conflict(f"the brokers no longer give the topic's id; try again later, or, {_TO_READ_ANEW}")
        return f"{without_id}:{topic_id}" if topic_id else without_id

    def _gather(self, consumer: Consumer) -> None:
        """One message at a time: a batch from `consume` could span a rebalance."""
        size, send_at = 0, 0.0
        for _ in range(_BATCH_MESSAGES):
            message = consumer.poll(0)
            if message is None:
                patience = max(send_at - time.monotonic(), 0) if send_at else _IDLE_SECONDS
                if (message := consumer.poll(patience)) is None:
                    return
            send_at = send_at or time.monotonic() + _LINGER_SECONDS
            if error := message.error():
                self._topic.on_error(error)
                continue
            number, offset, value = message.partition(), message.offset(), message.value()
            assert number is not None and offset is not None
            partition = self._partitions[number]
            if offset != partition.position:
                self._check_jump(consumer, partition, offset)
            partition.position = offset + 1
            partition.messages.append((offset, value))
            size += len(value or b"")
            if size >= _BATCH_BYTES:
                return

    def _check_jump(self, consumer: Consumer, partition: Partition, offset: int) -> None:
        """Where an offset does not exist, librdkafka goes on from the partition's earliest."""
        place = f"topic {self._topic.name}, partition {partition.number}"
        if offset < partition.position:
            with suppress(*_TEMPORARY):
                self._check_topic()
            raise Conflict(
                f"{place} has gone back from offset {partition.position} to {offset}, so it was created again or "
                f"has lost messages, and the model would pass over the new ones; {_TO_READ_ANEW}"
            )
        earliest, _ = consumer.get_watermark_offsets(
            TopicPartition(self._topic.name, partition.number), cached=True
        )
        if 0 < partition.position < earliest <= offset:
            lost = f"offsets {partition.position} to {earliest - 1}"
            note(f"Warning: {place}: Kafka deleted {lost} before they were read")

    def _send(self, consumer: Consumer) -> None:
        if waiting := [partition for partition in self._partitions.values() if partition.messages]:
            # After the fetch, so that no message of a new topic can go under the old one's source.
            self._check_topic()
            try:
                for partition in waiting:
                    self._delivery.send(partition)
            except Conflict as error:
                if error.code != "offset_ahead":
                    raise
                raise _StartOver("the model lacks messages that it had taken") from None
            self._store_offsets(consumer)

    def _store_offsets(self, consumer: Consumer) -> None:
        """librdkafka commits them to the group. They are for lag monitors, and are never read here."""
        offsets = [
            TopicPartition(self._topic.name, n, one.next_offset) for n, one in self._partitions.items()
        ]
        with suppress(KafkaException):
            consumer.store_offsets(offsets=offsets)

    def _rewind(self, consumer: Consumer) -> None:
        """Unsent messages are fetched again, so that polls go on and memory stays bounded while the model waits."""
        for partition in self._partitions.values():
            if partition.messages:
                partition.position = partition.messages[0][0]
                partition.messages.clear()
                try:
                    consumer.seek(TopicPartition(self._topic.name, partition.number, partition.position))
                except KafkaException:
                    raise _StartOver(f"partition {partition.number} could not be rewound") from None

    def _check_model(self) -> None:
        model = self._delivery.model()
        if (model.id, model.features) != (self._model.id, self._model.features):
            raise _StartOver("the model has been replaced")
        self._model = model

    def _check_topic(self) -> None:
        try:
            identity = self._topic.identity(self._identity)
        except TopicMissing:
            if not self._identity.topic_id:
                raise Conflict(f"the topic has been deleted; once it is back, {_TO_READ_ANEW}") from None
            raise _StartOver("the topic has been deleted") from None
        if identity != self._identity:
            raise _StartOver("the topic has been replaced")
