"""The command that reads a Kafka topic."""

import signal
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tricklefit.cli.options import model_argument, with_client
from tricklefit.process import STOP_SIGNALS

if TYPE_CHECKING:
    from tricklefit.client import Client


@click.command()
@model_argument
@click.option("--brokers", required=True, metavar="HOST:PORT", help="One or more, with commas between.")
@click.option("--topic", required=True, metavar="NAME")
@click.option(
    "--target",
    envvar="TRICKLEFIT_TARGET",
    show_envvar=True,
    metavar="FIELD",
    help="Messages are flat records, with the label in this field.",
)
@click.option("--labels", is_flag=True, help='Messages are late labels, such as {"id": "a7", "y": 1}.')
@click.option("-X", "assignments", multiple=True, metavar="KEY=VALUE", help="A setting of librdkafka.")
@click.option(
    "--properties",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="More such settings, one on each line. The place for passwords.",
)
@click.option(
    "--source-suffix", default="", metavar="TEXT", help="Each new value reads the topic from its start."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 60, min_open=True),
    default=10,
    show_default=True,
    metavar="SECONDS",
    help="How long Kafka may take to answer.",
)
@with_client
def consume(
    client: "Client",
    name: str,
    brokers: str,
    topic: str,
    target: str | None,
    labels: bool,
    assignments: tuple[str, ...],
    properties: Path | None,
    source_suffix: str,
    timeout: float,
    as_json: bool,
) -> None:
    """Learn from a Kafka topic, each message exactly once, until stopped.

    A message is a JSON sample, such as {"x": [1, 2], "y": 1}. Reading goes on from the offsets that the model
    has stored. A bad message is reported and left out. Several consumers share the topic's partitions.
    """
    for option, value in (("MODEL", name), ("--brokers", brokers), ("--topic", topic)):
        if not value:
            raise click.UsageError(f"{option} is empty")
    if find_spec("confluent_kafka") is None:
        raise click.ClickException("this command needs the kafka extra: pip install 'tricklefit[kafka]'")
    from tricklefit.cli.kafka.consumer import TopicConsumer
    from tricklefit.cli.kafka.delivery import Delivery
    from tricklefit.cli.kafka.messages import MessageFormat
    from tricklefit.cli.kafka.properties import read_properties
    from tricklefit.cli.kafka.reporting import Reporter
    from tricklefit.cli.kafka.topic import Topic

    settings = read_properties(properties, assignments)
    reporter = Reporter(topic, settings, as_json=as_json)
    delivery = Delivery(client._transport, name, MessageFormat(target, labels=labels), reporter)
    with Topic(brokers, topic, settings, timeout, reporter) as source:
        consumer = TopicConsumer(source, delivery, reporter, source_suffix)
        handlers = {number: signal.signal(number, lambda *_: consumer.stop()) for number in STOP_SIGNALS}
        try:
            consumer.run()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
            reporter.totals()
