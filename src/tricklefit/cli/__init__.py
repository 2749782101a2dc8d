"""The `tricklefit` command. Commands import what they need when they run, so that help is quick."""

import click

from tricklefit.cli import (
    change_commands,
    kafka_commands,
    key_commands,
    life_cycle_commands,
    model_commands,
    scoring_commands,
    server_commands,
    training_commands,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tricklefit")
def main() -> None:
    """Models that keep learning from a stream of labelled samples."""


main.add_command(key_commands.keys)
main.add_command(kafka_commands.consume)
for module in (
    server_commands,
    training_commands,
    scoring_commands,
    model_commands,
    change_commands,
    life_cycle_commands,
):
    for member in vars(module).values():
        if isinstance(member, click.Command):
            main.add_command(member)
