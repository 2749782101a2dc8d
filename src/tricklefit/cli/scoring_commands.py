"""The commands that use a model on a file: `predict`, `evaluate` and `labels`."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Any

import click

from tricklefit import media
from tricklefit.cli import options as shared
from tricklefit.cli.file_notes import add_own_notes, print_day_order, print_layout, print_left_out
from tricklefit.cli.summaries import print_notes, score_rows
from tricklefit.cli.terminal import listed, note, print_json, print_table, progress, report, say
from tricklefit.errors import Invalid

if TYPE_CHECKING:
    from tricklefit.client import Client
    from tricklefit.ingest.cutting import Piece
    from tricklefit.replies import LabelResult, Prediction


@click.command()
@shared.model_argument
@click.option("--top-k", type=click.IntRange(min=1), metavar="K", help="Add the K likeliest classes.")
@click.option("--threshold", type=float, help="Binary: positive from this probability (or score) up.")
@click.option("--min-probability", type=float, help="Leave y empty where no class is that likely.")
@click.option("--explain", is_flag=True, help="Add each feature's contribution to the score.")
@click.option("--interval", type=float, metavar="COVERAGE", help="Regression: add an interval, such as 0.9.")
@click.option("--output", type=click.Choice(["threshold", "identity"]), help="[default: the task's]")
@click.option(
    "--id", "id_column", metavar="COLUMN", help="Copy these ids to the output, and keep them for late labels."
)
@shared.data_file
@shared.with_client
def predict(
    client: "Client", name: str, path: str, id_column: str | None, as_json: bool, **options: Any
) -> None:
    """Print CSV with a prediction for each row of a file.

    The prediction is in the column y. With --json, each row is a line of JSON.
    """
    from tricklefit.cli.prediction_output import CsvWriter, write_json_lines
    from tricklefit.client.model_handle import prediction_batch
    from tricklefit.client.pacing import prefetched
    from tricklefit.ingest.columns import Columns
    from tricklefit.ingest.files.file_dates import column_names, settle_day_order
    from tricklefit.ingest.files.keyed import read_ids
    from tricklefit.ingest.files.opening import open_data
    from tricklefit.ingest.places import located
    from tricklefit.ingest.tables.reading import absent_inputs
    from tricklefit.replies import BodyNotes

    asked = {
        option: options.pop(option)
        for option in ("top_k", "threshold", "min_probability", "explain", "interval", "output")
    }
    model = client.model(name)
    info = model.info()
    if not info.position:
        note(f"Warning: {name!r} has learned nothing yet.")
    write = write_json_lines if as_json else CsvWriter(asked["top_k"]).write

    def ask(piece: "Piece") -> tuple["Piece", "Prediction"]:
        with located(piece.locate):
            return piece, model.predict(piece.body, id=id_column if info.late_labels else None, **asked)

    with (
        open_data(path, list(info.feature_types), **options) as data,
        progress("Predicting", shown=not sys.stdout.isatty()) as advance,
    ):
        print_layout(data)
        columns = Columns(info)
        print_day_order(settle_day_order(data, columns.datetimes))
        if (
            (info.time or columns.optional)
            and data.media_type != media.NDJSON
            and (absent := absent_inputs(column_names(data), columns))
        ):
            note(
                f"The file lacks these inputs, which count as missing: {listed(absent)}."
                if columns.optional.issuperset(absent)
                else f"Forecasting from earlier labels alone, since the file lacks these inputs: {listed(absent)}."
            )
        for piece, reply in prefetched(map(ask, data.pieces(*prediction_batch(asked, info.task)))):
            with located(piece.locate):
                write(reply, read_ids(piece.body, info, id_column) if id_column else None)
            advance(piece.done)
    print_left_out(BodyNotes(passed_over=data.lines_around))


@click.command()
@shared.model_argument
@shared.labelled
@click.option("--per-class", is_flag=True, help="Add precision, recall and F1 of each class.")
@click.option(
    "--rows", is_flag=True, help="Print CSV with each row's prediction, and how surprising its label is."
)
@shared.data_file
@shared.with_client
def evaluate(client: "Client", name: str, path: str, per_class: bool, as_json: bool, **options: Any) -> None:
    """Score a model on a labelled file, without learning it.

    With --rows, the column tail is the chance of a label at least as far off as the row's.
    """
    from tricklefit.cli.prediction_output import CsvWriter
    from tricklefit.ingest.files.opening import open_data, whole
    from tricklefit.ingest.places import locate_rejected

    asked = {option: options.pop(option) for option in ("target", "weight", "on_error", "rows")}
    model = client.model(name)
    expected = [asked["target"], *model.info().feature_types]
    with open_data(path, expected, **options) as data, whole(data) as piece:
        print_layout(data)
        result = model.evaluate(piece.body, **asked)
        locate_rejected(result, piece.locate)
    add_own_notes(result, data)
    print_notes(result)
    print_left_out(result)
    if not result.metrics.samples:
        raise Invalid("the file has no row that could be scored", code="no_samples")
    if as_json:
        print_json(result)
        return
    if result.rows:
        if result.unlabelled or result.rejected:
            note("Warning: the rows that were left out have no line in the output.")
        CsvWriter(None).write_columns(result.rows.model_dump(exclude_none=True))
        return
    print_table(None, [("rows", result.metrics.samples), *score_rows(result.metrics)])
    if per_class and result.metrics.per_class:
        say("")
        rows = [
            (row.label, row.support, row.precision, row.recall, row.f1) for row in result.metrics.per_class
        ]
        print_table(["class", "rows", "precision", "recall", "F1"], rows)


@click.command()
@shared.model_argument
@click.option("--id", "id_column", default="id", show_default=True, metavar="COLUMN", help="The ids.")
@click.option("--target", default="y", show_default=True, metavar="COLUMN", help="The labels.")
@click.option("--correct", is_flag=True, help="Also learn labels whose ids already have others.")
@shared.data_file
@shared.with_client
def labels(
    client: "Client",
    name: str,
    path: str,
    id_column: str,
    target: str,
    correct: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Send late labels for predictions that were made with --id."""
    from tricklefit.ingest import cutting
    from tricklefit.ingest.files.keyed import read_labels
    from tricklefit.ingest.files.opening import open_data
    from tricklefit.ingest.places import located
    from tricklefit.replies import BodyNotes

    model = client.model(name)
    info, position = model.info(), 0
    counts: Counter[str] = Counter()
    others = []
    with open_data(path, [id_column, target], **options) as data, progress("Labelling") as advance:
        if data.media_type == media.NDJSON:
            raise Invalid("labels come from a table, with a column of ids and one of labels")
        print_layout(data)
        unlabelled, passed_over = 0, data.lines_around
        for piece in data.pieces(cutting.BATCH_BYTES):
            with located(piece.locate):
                pairs, table = read_labels(piece.body, info, id_column, target)
                reply = model.label(pairs, wait=False, correct=correct)
            unlabelled, passed_over = unlabelled + table.unlabelled, passed_over + table.passed_over
            position = max(position, reply.position)
            counts.update(map(_outcome, reply.results))
            others += [result for result in reply.results if result.status != "accepted"]
            advance(piece.done)
        model.wait(position)
    print_left_out(BodyNotes(unlabelled=unlabelled, passed_over=passed_over))
    for status in sorted(counts.keys() - {"accepted"}):
        note(f"{status}: {listed([result.id for result in others if _outcome(result) == status])}")
    summary = ", ".join(f"{count:,} {status}" for status, count in counts.most_common()) or "none"
    report({"counts": counts, "not_accepted": others, "position": position}, as_json, f"Labels: {summary}.")


def _outcome(result: "LabelResult") -> str:
    return "held" if result.held else result.status
