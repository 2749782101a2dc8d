"""The `tricklefit` command. Commands import what they need when they run, so that help is quick."""

import click

from tricklefit.cli import servers


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="tricklefit")
def main() -> None:
    """Models that keep learning from a stream of labelled samples."""


for command in (servers.up, servers.api, servers.worker):
    main.add_command(command)
