"""Replies put into words and tables."""

from typing import TYPE_CHECKING, Any

from tricklefit.cli.options import explained
from tricklefit.cli.terminal import cell, counted, listed, note, print_table, say
from tricklefit.errors import TricklefitError

if TYPE_CHECKING:
    from tricklefit.replies import BodyNotes, FitResult, Metrics, ModelInfo, Scores, TraceStep

_ROWS_SHOWN, _DISTANCES_SHOWN = 10, 5
_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}
_SCORES = {
    "accuracy": "accuracy",
    "macro_f1": "macro F1",
    "log_loss": "log loss",
    "baseline_log_loss": "log loss of the overall rate",
    "auc": "AUC",
    "predicted_rate": "predicted rate",
    "actual_rate": "actual rate",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R2",
    "interval_coverage": "90% intervals held",
}


def print_notes(notes: "BodyNotes", *, columns: bool = True) -> None:
    if columns and notes.ignored_columns:
        note(f"Columns that the model does not use: {listed(notes.ignored_columns)}")
    if notes.rejected:
        first = f"; the first {_ROWS_SHOWN}" if notes.rejected > _ROWS_SHOWN else ""
        note(f"Left out {counted(notes.rejected, 'bad row')}{first}:")
        for row in (notes.errors or [])[:_ROWS_SHOWN]:
            note(f"  {explained(TricklefitError(row.detail))}")


def quality_in_words(metrics: "Metrics") -> list[str]:
    """Sentences on the latest samples, the cautious score first."""
    recent = metrics.recent
    if not (recent and metrics.verdict):
        return []
    if metrics.beats_baseline is None:
        return [f"{metrics.verdict.capitalize()}."]
    when = "well before its label" if metrics.scored_on == "rows_ahead" else "just before its label"
    lines = [f"On the last {counted(recent.samples, 'row')}, each predicted {when}, it is {metrics.verdict}."]
    if metrics.auc is not None and metrics.actual_rate is not None and abs(metrics.actual_rate - 0.5) > 0.4:
        rates = f"it predicted a rate of {metrics.predicted_rate:.2%} where it was {metrics.actual_rate:.2%}"
        lines.append(f"Over all rows its AUC is {metrics.auc:.3f}, and {rates}.")
    if recent.interval_coverage is not None:
        lines.append(f"Its 90% intervals held {recent.interval_coverage:.0%} of the time.")
    if one := recent.next_sample:
        lines.append(
            f"Only one row ahead: {measured(one.accuracy if one.mae is None else one.mae, one.mae is not None)}."
        )
    return lines


def print_distances(info: "ModelInfo") -> None:
    """A few of them, from the nearest to the farthest."""
    if not (scores := info.metrics.by_distance):
        return
    if (last := len(scores) - 1) >= _DISTANCES_SHOWN:
        scores = [scores[place * last // (_DISTANCES_SHOWN - 1)] for place in range(_DISTANCES_SHOWN)]
    is_clock = info.feature_types.get(info.time or "") == "datetime"
    is_regression = info.task == "regression"
    headings = ["ahead, up to", "MAE" if is_regression else "accuracy", "last label", "seasonal"]
    rows = [
        [
            _duration(one.up_to) if is_clock else cell(one.up_to),
            *(float(f"{score:.4g}") for score in (one.model, one.last_label, one.seasonal)),
        ]
        for one in scores
    ]
    print_table(headings, rows)


def _duration(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if seconds >= size), "second")
    amount = round(seconds / _UNITS[unit], 1) or seconds
    return f"{amount:g} {unit}{'s' * (amount != 1)}"


def measured(score: float | None, regression: bool) -> str:
    return "" if score is None else f"MAE {score:.4g}" if regression else f"accuracy {score:.1%}"


def score_rows(scores: "Scores") -> list[tuple[str, Any]]:
    rows = [(title, getattr(scores, field)) for field, title in _SCORES.items()]
    measure = "MAE" if scores.accuracy is None else "accuracy"
    rows += [(f"{measure} of {name.replace('_', ' ')}", value) for name, value in scores.baselines.items()]
    if one := scores.next_sample:
        rows.append((f"{measure} one row ahead", one.accuracy if one.mae is None else one.mae))
    return [(title, value) for title, value in rows if value is not None]


def print_model(info: "ModelInfo") -> None:
    rows = [
        ("name", info.name),
        ("task", info.task),
        ("rule", f"{info.rule} (led by {info.leader})" if info.leader else info.rule),
        ("params", ", ".join(f"{name}={cell(value)}" for name, value in info.params.items())),
        ("features", listed([f"{name} ({kind})" for name, kind in info.feature_types.items()])),
        ("time", info.time),
        ("per", info.per),
        ("classes", listed([str(label) for label in info.classes or info.known_classes or []])),
        ("state", info.state),
        ("samples", f"{info.learned:,} learned, {info.skipped:,} skipped, {info.accepted:,} accepted"),
        ("skipped", ", ".join(f"{reason}: {count:,}" for reason, count in info.skip_reasons.items())),
        ("backlog", info.backlog or None),
        ("awaiting a label", info.pending or None),
        ("position", info.position),
        ("sources", listed([f"{name}: {offset:,}" for name, offset in info.sources.items()])),
        ("challenger", info.challenger and f"{info.challenger.rule}; {info.challenger.verdict}"),
        *score_rows(info.metrics),
        ("warning", info.warning),
    ]
    print_table(None, [row for row in rows if row[1] not in (None, "")])
    for line in quality_in_words(info.metrics):
        say(line)
    print_distances(info)


def print_trace(steps: "list[TraceStep]", features: list[str]) -> None:
    """The classroom table: what each step saw and answered, and the weights after it."""
    is_multiclass = any(isinstance(step.bias, list) for step in steps)
    weights = ["weights"] if is_multiclass else [f"w({name})" for name in features]
    extras = [name for name in ("error", "rate") if any(getattr(step, name) is not None for step in steps)]
    print_table(
        ["epoch", *features, "target", "net", "output", *extras, *weights, "bias"],
        [
            [
                *(step.epoch, *step.x, step.target, step.net, step.output),
                *(getattr(step, name) for name in extras),
                *([step.weights] if is_multiclass else step.weights),
                step.bias,
            ]
            for step in steps
        ],
    )
    if "rate" in extras:
        note(
            "A step with a rate was shortened to it, since the learning rate would have made its error larger."
        )


def fit_in_words(result: "FitResult") -> str:
    """A rule that stops moving need not have solved the task, so "converged" is kept for one that has."""
    epochs = counted(result.epochs or 0, "epoch")
    if result.mistakes:
        outcome = "Settled" if result.converged else "Not converged"
        return f"{outcome} after {epochs}, with {counted(result.mistakes, 'row')} wrong."
    error = "" if result.mae is None else f", with {measured(result.mae, True)} on these rows"
    return f"{'Converged' if result.converged else 'Not converged'} after {epochs}{error}."
