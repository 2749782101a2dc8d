"""The commands that change a live model: its params, features and classes, and its challenger."""

from typing import TYPE_CHECKING, Any

import click

from tricklefit.cli import options as shared
from tricklefit.cli.terminal import listed, note, report

if TYPE_CHECKING:
    from tricklefit.client import Client


@click.command("set")
@shared.model_argument
@click.argument("params", nargs=-1, required=True, callback=shared.assignments, metavar="NAME=VALUE...")
@shared.with_client
def set_params(client: "Client", name: str, params: dict[str, str], as_json: bool) -> None:
    """Change the params of a model's rule."""
    model = client.model(name)
    model.set_params(**{param: shared.typed(text) for param, text in params.items()})
    report(model.info(), as_json, f"Changed {', '.join(params)} of {name!r}.")


@click.command("add-features")
@shared.model_argument
@click.argument("features", nargs=-1, required=True, metavar="NAME[:TYPE]...")
@shared.with_client
def add_features(client: "Client", name: str, features: tuple[str, ...], as_json: bool) -> None:
    """Give a model new features, such as age or plan:category."""
    model, types = client.model(name), shared.feature_types(",".join(features))
    model.add_features(types)
    report(model.info(), as_json, f"Added {listed(list(types))} to {name!r}.")


@click.command("drop-features")
@shared.model_argument
@click.argument("features", nargs=-1, required=True, metavar="NAME...")
@shared.with_client
def drop_features(client: "Client", name: str, features: tuple[str, ...], as_json: bool) -> None:
    """Make a model do without some features."""
    model = client.model(name)
    model.drop_features(features)
    report(model.info(), as_json, f"Dropped {listed(list(features))} from {name!r}.")


@click.command("rename-classes")
@shared.model_argument
@click.argument("names", nargs=-1, required=True, callback=shared.assignments, metavar="OLD=NEW...")
@shared.with_client
def rename_classes(client: "Client", name: str, names: dict[str, str], as_json: bool) -> None:
    """Rename classes. If NEW exists, the two merge."""
    model = client.model(name)
    model.rename_classes({old: shared.label(new) for old, new in names.items()})
    report(model.info(), as_json, f"Renamed {listed(list(names))} in {name!r}.")


@click.command("retire-classes")
@shared.model_argument
@click.argument("labels", nargs=-1, required=True, metavar="CLASS...")
@shared.with_client
def retire_classes(client: "Client", name: str, labels: tuple[str, ...], as_json: bool) -> None:
    """Never predict these classes again."""
    model = client.model(name)
    model.retire_classes(map(shared.label, labels))
    report(model.info(), as_json, f"Retired {listed(list(labels))} from {name!r}.")


@click.command()
@shared.model_argument
@click.option("--delete", is_flag=True, help="Stop the challenger.")
@click.option("--status", is_flag=True, help="Only say how it compares.")
@click.option("--features", metavar="SPEC", help="Some of the model's, such as age,plan:category.")
@shared.spec_options
@shared.with_client
def challenger(
    client: "Client",
    name: str,
    delete: bool,
    status: bool,
    features: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Start a second model on the same samples, with these options changed."""
    model, spec = client.model(name), shared.take_spec(options)
    spec |= {"features": shared.feature_types(features)} if features else {}
    if delete + status + bool(spec) != 1:
        raise click.UsageError("give options that differ, such as --rule auto; or --status; or --delete")
    if delete:
        model.delete_challenger()
    elif spec:
        model.challenger(**spec)
    info = model.info()
    found = info.challenger
    words = f"{name!r} has no challenger."
    if found:
        words = f"Challenger of {name!r} ({found.rule}), on {found.samples:,} samples: {found.verdict}."
    report(info, as_json, words)


@click.command()
@shared.model_argument
@shared.with_client
def promote(client: "Client", name: str, as_json: bool) -> None:
    """Make the challenger the model."""
    model = client.model(name)
    if (found := model.info().challenger) and found.better != "challenger":
        note(f"Warning: {found.verdict}. `tricklefit snapshots {name}` lists the state to go back to.")
    report(model.promote(), as_json, f"Promoted the challenger of {name!r}.")
