"""The commands that make, list, show and delete models."""

import sys
from typing import TYPE_CHECKING, Any

import click

from tricklefit.cli import options as shared
from tricklefit.cli.summaries import measured, print_model
from tricklefit.cli.terminal import cell, counted, note, print_json, print_table, report

if TYPE_CHECKING:
    from tricklefit.client import Client
    from tricklefit.replies import ModelSummary


@click.command()
@shared.model_argument
@click.option(
    "--features",
    required=True,
    metavar="SPEC",
    help="A count, or names with types: age,plan:category,body:text,at:datetime",
)
@shared.spec_options
@shared.with_client
def create(client: "Client", name: str, features: str, as_json: bool, **options: Any) -> None:
    """Make an untrained model."""
    inputs = int(features) if features.isdecimal() else shared.feature_types(features)
    info = client.create(name, inputs, **shared.take_spec(options)).info()
    report(info, as_json, f"Created {name!r}: {info.task}, with the rule {info.rule}.")


@click.command("list")
@click.argument("search", default="")
@shared.with_client
def list_models(client: "Client", search: str, as_json: bool) -> None:
    """List the models, or those with SEARCH in their name."""
    models = list(client.models(search))
    if as_json:
        print_json(models)
    elif not models:
        note(
            "No such models."
            if search
            else "No models yet. Make one: tricklefit learn MODEL FILE --target COLUMN"
        )
    else:
        rows = [
            (model.name, model.task, model.rule, model.state, model.learned, model.backlog, _recent(model))
            for model in models
        ]
        print_table(["name", "task", "rule", "state", "learned", "backlog", "recently"], rows)


def _recent(model: "ModelSummary") -> str:
    score = measured(model.recent, model.task == "regression")
    if model.baseline is None:
        return score
    verdict = ", which it does not clearly beat" if model.beats_baseline is False else ""
    return f"{score} (baseline {measured(model.baseline, model.task == 'regression').split()[1]}{verdict})"


@click.command()
@shared.model_argument
@shared.with_client
def show(client: "Client", name: str, as_json: bool) -> None:
    """Show a model's spec, counts and quality."""
    (print_json if as_json else print_model)(client.model(name).info())


@click.command()
@shared.model_argument
@click.option("--limit", default=20, show_default=True, metavar="N")
@click.option("--label", help="Multiclass: only this class.")
@shared.with_client
def weights(client: "Client", name: str, limit: int, label: str | None, as_json: bool) -> None:
    """Show a linear model's strongest weights."""
    strongest = client.model(name).strongest(limit, label=label)
    if as_json:
        print_json(strongest)
    elif any(row.label is not None for row in strongest):
        print_table(
            ["feature", "class", "weight"], [(row.feature, row.label, row.weight) for row in strongest]
        )
    else:
        print_table(["feature", "weight"], [(row.feature, row.weight) for row in strongest])


@click.command()
@shared.model_argument
@shared.with_client
def importance(client: "Client", name: str, as_json: bool) -> None:
    """Show how much each input moves a model's score."""
    inputs = client.model(name).importance()
    if as_json:
        print_json(inputs)
    else:
        print_table(
            ["input", "effect", "share"], [(one.input, one.effect, f"{one.share:.0%}") for one in inputs]
        )


@click.command("key-metrics")
@shared.model_argument
@click.option("--key", help="Only this value of the model's per.")
@click.option("--limit", default=20, show_default=True, metavar="N")
@shared.with_client
def key_metrics(client: "Client", name: str, key: str | None, limit: int, as_json: bool) -> None:
    """Show the keys that a model predicts worst."""
    found = client.model(name).key_metrics(key, limit=limit)
    if as_json:
        print_json(found)
        return
    titles = {"key": "key", "samples": "samples", "mae": "MAE", "noise": "noise", "accuracy": "accuracy"}
    fields = [field for field in titles if any(getattr(row, field) is not None for row in found.keys)]
    print_table(
        [titles[field] for field in fields], [[getattr(row, field) for field in fields] for row in found.keys]
    )
    dropped = f"; {found.dropped:,} idle ones have made room for new ones" if found.dropped else ""
    note(f"The model holds {counted(found.total, 'key')}{dropped}.")


@click.command()
@shared.model_argument
@shared.yes_option
@shared.with_client
def delete(client: "Client", name: str, yes: bool, as_json: bool) -> None:
    """Delete a model with its queue and snapshots."""
    model, info = client.model(name), None
    if not yes and sys.stdin.isatty():
        info = model.info()
        learned = counted(max(info.learned, info.metrics.samples), "sample")
        click.confirm(f"Delete {name!r}, which has learned {learned}?", abort=True, err=True)
    model.delete(id=info.id if info else None)
    report({"deleted": name}, as_json, f"Deleted {name!r}.")


@click.command()
@shared.with_client
def rules(client: "Client", as_json: bool) -> None:
    """List the learning rules and their params."""
    if as_json:
        print_json(client.rules())
        return
    rows = [
        (rule.name, ", ".join(rule.tasks), " ".join(_with_default(*param) for param in rule.params.items()))
        for rule in client.rules()
    ]
    print_table(["rule", "tasks", "params"], rows)


def _with_default(name: str, schema: dict[str, Any]) -> str:
    return name if schema.get("default") is None else f"{name}={cell(schema['default'])}"
