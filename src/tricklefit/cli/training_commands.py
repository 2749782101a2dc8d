"""The commands that train on a file: `learn` and `fit`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from tricklefit.cli import options as shared
from tricklefit.cli.file_notes import add_own_notes, print_left_out
from tricklefit.cli.summaries import fit_in_words, print_distances, print_notes, print_trace, quality_in_words
from tricklefit.cli.terminal import counted, listed, note, print_json, progress, say
from tricklefit.errors import Invalid

if TYPE_CHECKING:
    from tricklefit.client import Client

training_options = shared.stacked(
    shared.model_argument,
    shared.labelled,
    click.option(
        "--shuffle/--keep-order",
        default=None,
        help="[default: shuffle a file whose order is tied to its labels, and to no column of times; "
        "sort it for a model with a time]",
    ),
    click.option("--no-time", is_flag=True, help="New model: take no column for its time."),
    click.option("--no-per", is_flag=True, help="New model: take no column for its per."),
    click.option("--ignore", multiple=True, metavar="COLUMN", help="New model: leave this column out."),
    click.option(
        "--type",
        "types",
        multiple=True,
        callback=shared.assignments,
        metavar="COLUMN=TYPE",
        help="New model: number, category, text or datetime.",
    ),
    shared.spec_options,
    shared.data_file,
)


@click.command()
@training_options
@click.option("--restart", is_flag=True, help="Do not resume an interrupted run; start from the first row.")
@shared.with_client
def learn(
    client: "Client",
    name: str,
    path: str,
    target: str,
    weight: str | None,
    on_error: str,
    shuffle: bool | None,
    restart: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Learn a file's rows, making MODEL if it is new.

    FILE is CSV, .xlsx, JSON, Parquet or Arrow, or - for standard input. An interrupted run resumes where
    it stopped; a finished one, run again, is a second pass.
    """
    from tricklefit.cli.sending import learn_file
    from tricklefit.cli.training import training

    with training(client, name, path, target, weight, options, shuffle=shuffle) as run:
        total, info = learn_file(run, path, shuffle, restart, target=target, weight=weight, on_error=on_error)
        print_notes(total, columns=not run.inferred)
        print_left_out(total)
        if skipped := info.skipped - run.info.skipped:
            note(f"The model skipped {counted(skipped, 'sample')}: {listed(list(info.skip_reasons))}.")
        if not total.accepted or (skipped and info.learned == run.info.learned):
            raise Invalid("the file has no row that could be learned", code="no_samples")
    if as_json:
        print_json({**total.model_dump(exclude_none=True), "inferred": run.inferred, "model": info})
    else:
        for line in (f"Learned {counted(total.accepted - skipped, 'row')}.", *quality_in_words(info.metrics)):
            say(line)
        print_distances(info)


@click.command()
@training_options
@click.option("--max-epochs", type=click.IntRange(min=1), metavar="N", help="[default: 1000]")
@click.option("--tolerance", type=float, help="Stop once no weight moves more than this in an epoch.")
@click.option("--trace", is_flag=True, help="Print every step, as in a textbook's table.")
@shared.with_client
def fit(
    client: "Client",
    name: str,
    path: str,
    target: str,
    weight: str | None,
    shuffle: bool | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Run epochs over a file until the rule converges."""
    from tricklefit.cli.training import training
    from tricklefit.ingest.files.opening import whole
    from tricklefit.ingest.places import locate_rejected

    fitting = {option: options.pop(option) for option in ("max_epochs", "tolerance", "trace", "on_error")}
    with training(
        client, name, path, target, weight, options, shuffle=shuffle, dated=not fitting["trace"]
    ) as run:
        sort = bool(run.info.time) and shuffle is None
        # A trace is for following the file's rows by hand.
        shuffle = run.shuffles(bool(shuffle) if fitting["trace"] else shuffle)
        with whole(run.data) as piece, progress("Fitting"):
            body = replace(piece.body, options={**piece.body.options, "sort": sort or None})
            result = run.model.fit(body, target=target, weight=weight, shuffle=shuffle, **fitting)
        locate_rejected(result, piece.locate)
    add_own_notes(result, run.data)
    print_notes(result, columns=not run.inferred)
    print_left_out(result)
    if as_json:
        print_json(result)
        return
    if result.trace:
        print_trace(result.trace, list(run.info.feature_types))
    if result.trace_truncated:
        note("The trace is cut short at its limit.")
    say(fit_in_words(result))
