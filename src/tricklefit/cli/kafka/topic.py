"""A topic as its brokers know it: the connections to them, and what tells it from another of the same name."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from tricklefit.cli.kafka.reporting import Reporter
from tricklefit.cli.terminal import note
from tricklefit.errors import Forbidden, Invalid, TricklefitError, Unavailable, shown

# Exactly-once reading and the group's offsets rest on these.
_FIXED = {
    "auto.offset.reset": "earliest",
    "enable.auto.offset.store": "false",
    "enable.partition.eof": "false",
}
_DEFAULTS = {
    "client.id": "tricklefit",
    "auto.commit.interval.ms": "1000",
    # librdkafka would stop fetching for a second whenever its buffer is full.
    "fetch.queue.backoff.ms": "10",
}
# How long a killed consumer keeps its partitions. Under the newer group protocol, the brokers decide that.
_SESSION_TIMEOUT = {"session.timeout.ms": "10000"}
_FORBIDDEN = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.GROUP_AUTHORIZATION_FAILED)


class TopicMissing(Unavailable):
    code = "topic_not_found"


class Identity(NamedTuple):
    cluster_id: str
    topic_id: str
    """New each time that the topic is created. Empty if the brokers give none, as before Kafka 2.8."""


class Topic:
    def __init__(
        self, brokers: str, name: str, settings: Mapping[str, str], timeout: float, reporter: Reporter
    ) -> None:
        if name.startswith("^"):
            raise Invalid("--topic takes the name of one topic, not a pattern")
        self.name, self._brokers, self._timeout, self._reporter = name, brokers, timeout, reporter
        for key, value in _FIXED.items():
            if settings.get(key, value) != value:
                reporter.warn(f"{key} is always {value} here, so its setting has no effect")
        new_protocol = settings.get("group.protocol", "").lower() == "consumer"
        self.incremental = new_protocol or "cooperative" in settings.get("partition.assignment.strategy", "")
        """Rebalances move single partitions, and do not take all away first."""
        logger = logging.Logger("librdkafka")
        logger.addHandler(_LogHandler(reporter))
        self._config: dict[str, Any] = {
            **_DEFAULTS,
            **({} if new_protocol else _SESSION_TIMEOUT),
            **settings,
            **_FIXED,
            "bootstrap.servers": brokers,
            "allow.auto.create.topics": "false",
            "error_cb": self.on_error,
            "logger": logger,
        }

    def __enter__(self) -> Self:
        try:
            self._admin = AdminClient(self._config)
        except (KafkaException, TypeError, ValueError) as error:
            raise self._refused_setting(error) from None
        return self

    def __exit__(self, *_: object) -> None:
        del self._admin

    def consumer(self, default_group: str) -> Consumer:
        try:
            return Consumer({"group.id": default_group} | self._config)
        except KafkaException as error:
            raise self._refused_setting(error) from None

    def identity(self, known: Identity | None = None) -> Identity:
        """Asks the brokers. If an identity is `known`, one request may be enough to confirm it."""
        try:
            if known and known.topic_id and self._topic_id() == known.topic_id:
                return known
            metadata = self._admin.list_topics(self.name, self._timeout)
            if error := metadata.topics[self.name].error:
                raise KafkaException(error)
            # The id comes from the controller. librdkafka's test broker names one that does not exist.
            has_ids = metadata.controller_id < 0 or metadata.controller_id in metadata.brokers
            return Identity(metadata.cluster_id or "", self._topic_id() if has_ids else "")
        except KafkaException as failure:
            raise self._explained(failure.args[0]) from None
        finally:
            # Runs the callbacks, which tell why a connection failed.
            self._admin.poll(0)

    def on_error(self, error: KafkaError) -> None:
        """librdkafka recovers from most errors by itself."""
        if error.fatal() or error.code() in _FORBIDDEN:
            raise self._explained(error)
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._reporter.warn(f"Kafka: {self._reporter.redacted(error.str())}", error.code())

    def _topic_id(self) -> str:
        asked = self._admin.describe_topics(TopicCollection([self.name]), request_timeout=self._timeout)
        found = asked[self.name].result().topic_id
        return str(found) if found.get_most_significant_bits() or found.get_least_significant_bits() else ""

    def _explained(self, error: KafkaError) -> TricklefitError:
        words = self._reporter.redacted(error.str())
        if error.code() in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_EXCEPTION):
            return TopicMissing(f"Kafka at {self._brokers} has no topic {shown(self.name, 300)}")
        if error.code() in _FORBIDDEN:
            return Forbidden(f"Kafka does not let this user read the topic or join the group: {words}")
        if error.fatal():
            return TricklefitError(f"the Kafka client cannot go on: {words}")
        detail = f"no answer from Kafka at {self._brokers} ({words}); check the address and security settings"
        return Unavailable(detail, code="kafka_unreachable")

    def _refused_setting(self, error: Exception) -> Invalid:
        words = error.args[0].str() if isinstance(error.args[0], KafkaError) else str(error)
        return Invalid(f"librdkafka refuses a setting: {self._reporter.redacted(words)}")


class _LogHandler(logging.Handler):
    def __init__(self, reporter: Reporter) -> None:
        super().__init__()
        self._reporter = reporter

    def emit(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        # Failures also come to `on_error`. The other is the admin client's remark on each setting for consumers.
        if not line.startswith(("FAIL ", "CONFWARN ")):
            note(f"Kafka: {self._reporter.redacted(line)}")
