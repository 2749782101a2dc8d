"""The `tricklefit` command. Commands import what they need when they run, so that help is quick."""

import click

from tricklefit.cli import keys, learning, life, models, scoring, servers


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tricklefit")
def main() -> None:
    """Models that keep learning from a stream of labelled samples."""


for command in (
    *(servers.up, servers.api, servers.worker),
    *(learning.learn, learning.fit, scoring.predict, scoring.evaluate, scoring.labels),
    *(models.create, models.list_models, models.show, models.weights, models.set_params, models.delete),
    *(life.snapshot, life.snapshots, life.restore, life.reset, life.pause, life.resume),
    *(life.clone, life.export, life.import_model, models.rules, keys.keys),
):
    main.add_command(command)
