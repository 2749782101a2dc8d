"""librdkafka's own test broker, on loopback.

It is the one that `test.mock.num.brokers` starts. Its C interface can also delete topics and old messages, and spares
each consumer group its first wait of three seconds.
"""

import ctypes
from collections.abc import Iterable
from ctypes import c_char_p, c_int64, c_size_t, c_void_p
from typing import Self

from confluent_kafka import Consumer, Producer, TopicPartition, cimpl

# The extension's handle also finds the symbols of the library that it is linked to.
_LIBRARY = ctypes.CDLL(cimpl.__file__)
_LIBRARY.rd_kafka_new.restype = _LIBRARY.rd_kafka_mock_cluster_new.restype = c_void_p
_LIBRARY.rd_kafka_mock_cluster_bootstraps.restype = c_char_p


class Broker:
    def __init__(self, *, topic_ids: bool = True) -> None:
        self._topic_ids = topic_ids

    def __enter__(self) -> Self:
        self._handle = c_void_p(_LIBRARY.rd_kafka_new(0, None, None, c_size_t(0)))
        self._cluster = c_void_p(_LIBRARY.rd_kafka_mock_cluster_new(self._handle, 1))
        self.address = self._call("cluster_bootstraps").decode()
        self._call("group_initial_rebalance_delay_ms", 0)
        if self._topic_ids:
            self._call("set_controller_id", 1)
        return self

    def __exit__(self, *_: object) -> None:
        self._call("cluster_destroy")
        _LIBRARY.rd_kafka_destroy(self._handle)

    def create(self, topic: str, partitions: int = 1) -> None:
        assert self._call("topic_create", topic.encode(), partitions, 1) == 0

    def delete(self, topic: str) -> None:
        assert self._call("topic_delete", topic.encode()) == 0

    def delete_before(self, topic: str, offset: int) -> None:
        assert self._call("partition_delete_records", topic.encode(), 0, c_int64(offset)) == 0

    def go_down(self) -> None:
        assert self._call("broker_set_down", 1) == 0

    def come_back(self) -> None:
        assert self._call("broker_set_up", 1) == 0

    def producer(self) -> Producer:
        settings = {"message.max.bytes": 8 << 20, "compression.type": "lz4"}
        return Producer({"bootstrap.servers": self.address, **settings})

    def produce(self, topic: str, values: Iterable[bytes | None], partition: int = 0) -> None:
        producer = self.producer()
        producer.list_topics(topic, 30)
        for value in values:
            producer.produce(topic, value, partition=partition)
        assert producer.flush(30) == 0

    def committed(self, group: str, topic: str) -> int:
        consumer = Consumer({"bootstrap.servers": self.address, "group.id": group})
        try:
            return consumer.committed([TopicPartition(topic, 0)], 30)[0].offset
        finally:
            consumer.close()

    def _call(self, function: str, *arguments: object):
        return getattr(_LIBRARY, f"rd_kafka_mock_{function}")(self._cluster, *arguments)
