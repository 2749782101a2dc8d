"""The commands that snapshot, roll back, pause and move a model."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tricklefit.cli.options import model_argument, with_client, yes_option
from tricklefit.cli.terminal import local_time, note, print_json, print_table, report

if TYPE_CHECKING:
    from tricklefit.client import Client


@click.command()
@model_argument
@click.option("--note", "text", default="", help="A reminder of what it is.")
@with_client
def snapshot(client: "Client", name: str, text: str, as_json: bool) -> None:
    """Keep a model's state to go back to, and print its id."""
    taken = client.model(name).snapshot(text)
    report(taken, as_json, taken.id)


@click.command()
@model_argument
@click.option("--delete", metavar="ID", help="Remove this one first.")
@with_client
def snapshots(client: "Client", name: str, delete: str | None, as_json: bool) -> None:
    """List a model's snapshots."""
    model = client.model(name)
    if delete is not None:
        model.delete_snapshot(delete)
    kept = model.snapshots()
    if as_json:
        print_json(kept)
        return
    rows = [
        (
            one.id,
            local_time(one.created),
            one.samples,
            one.bytes,
            "undone" * one.undone,
            one.note or "automatic" * one.automatic,
        )
        for one in kept
    ]
    print_table(["id", "taken", "samples", "bytes", "history", "note"], rows)


@click.command()
@model_argument
@click.argument("snapshot_id", metavar="SNAPSHOT")
@with_client
def restore(client: "Client", name: str, snapshot_id: str, as_json: bool) -> None:
    """Go back to what a model knew at a snapshot."""
    report(client.model(name).restore(snapshot_id), as_json, f"Restored {name!r} to {snapshot_id}.")


@click.command()
@model_argument
@yes_option
@with_client
def reset(client: "Client", name: str, yes: bool, as_json: bool) -> None:
    """Make a model forget all that it has learned."""
    from tricklefit.cli.journal import forget_runs

    model = client.model(name)
    model_id = model.info().id
    if not yes and sys.stdin.isatty():
        click.confirm(f"Make {name!r} forget all that it has learned?", abort=True, err=True)
    queued = model.reset()
    forget_runs(model_id)
    report(queued, as_json, f"Reset {name!r}.")


@click.command()
@model_argument
@with_client
def pause(client: "Client", name: str, as_json: bool) -> None:
    """Stop learning; samples keep queueing."""
    report(client.model(name).pause(), as_json, f"Paused {name!r}.")


@click.command()
@model_argument
@with_client
def resume(client: "Client", name: str, as_json: bool) -> None:
    """Go on learning after a pause."""
    report(client.model(name).resume(), as_json, f"Resumed {name!r}.")


@click.command()
@model_argument
@click.argument("new_name", metavar="NEW")
@click.option("--snapshot", "snapshot_id", metavar="ID", help="Copy this, not the current state.")
@with_client
def clone(client: "Client", name: str, new_name: str, snapshot_id: str | None, as_json: bool) -> None:
    """Copy a model under a new name."""
    copy = client.model(name).clone(new_name, snapshot=snapshot_id)
    report(copy.info(), as_json, f"Copied {name!r} to {new_name!r}.")


@click.command()
@model_argument
@click.argument("path", metavar="FILE", type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@with_client
def export(client: "Client", name: str, path: str, force: bool, as_json: bool) -> None:
    """Write a whole model to one file, or with - to a pipe."""
    if path == "-" and sys.stdout.isatty():
        raise click.UsageError("the file is binary; name a file, or pipe it")
    if path != "-" and os.path.lexists(path) and not force:
        raise click.UsageError(f"{path!r} exists; give --force to replace it")
    content = client.model(name).export()
    # Atomic, so that a failure leaves an earlier export whole.
    with click.open_file(path, "wb", atomic=Path(path).is_file()) as file:
        file.write(content)
    if path == "-":
        note(f"Exported {name!r}.")
    else:
        report({"file": path, "bytes": len(content)}, as_json, f"Exported {name!r} to {path}.")


@click.command("import")
@model_argument
@click.argument("path", metavar="FILE", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@with_client
def import_model(client: "Client", name: str, path: str, as_json: bool) -> None:
    """Make a new model from an exported file."""
    model = client.import_model(name, sys.stdin.buffer.read() if path == "-" else path)
    report(model.info(), as_json, f"Imported {name!r}.")
