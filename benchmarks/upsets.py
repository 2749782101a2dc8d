"""What `auto` serves when labels come late, when a unit changes, and when a table is sorted.

    .venv/bin/python -m benchmarks.upsets

For units and order, each loss is a multiple of the loss on the same rows without the upset.
"""

from dataclasses import replace
from statistics import fmean, geometric_mean

import numpy as np
import pandas as pd

from benchmarks import series, streams
from benchmarks.forecasters import Problem, Tricklefit, batch_of
from benchmarks.quality import print_header, print_row
from tricklefit.batch import Batch
from tricklefit.core import predicting
from tricklefit.core.model import Model
from tricklefit.core.persistence import pending_rows
from tricklefit.schema import LateLabels, ModelSpec, PredictOptions

_WAIT, _STEP = 2000, 100


def _problem(name: str) -> Problem:
    stream = (streams.TARGETS | streams.TUNING | streams.HELD_OUT)[name]
    return Problem.of(stream.task, *stream.load())


def _rearranged(problem: Problem, rows: np.ndarray) -> Problem:
    return Problem(problem.task, problem.inputs.iloc[rows], problem.labels[rows])


def _best_input(problem: Problem) -> str:
    return problem.inputs.select_dtypes("number").corrwith(pd.Series(problem.labels)).abs().idxmax()


def _served_late(inputs: pd.DataFrame, clicks: np.ndarray) -> np.ndarray:
    """Each row's probability, when clicks come soon and defaults after `_WAIT` rows."""
    kinds = dict.fromkeys(inputs, "category") | dict.fromkeys(inputs.select_dtypes("number"), "number")
    model = Model(
        ModelSpec(name="m", features=kinds, task="binary", late_labels=LateLabels(wait_seconds=1, default=0))
    )
    rows, layout, each = batch_of(model, inputs, clicks), model.plan.columns.layout, np.arange(len(clicks))
    delays = np.minimum(np.random.default_rng(0).exponential(_WAIT / 20, len(each)), _WAIT - 1)
    arrivals = each + np.where(clicks, delays, _WAIT - 0.5)
    order, kept, chances = np.argsort(arrivals, kind="stable"), [], []
    for start in range(0, len(each), _STEP):
        if len(come := order[(start - _STEP <= arrivals[order]) & (arrivals[order] < start)]):
            joined = pending_rows.join({0: layout}, [kept[row] for row in come])
            model.learn(replace(joined, targets=rows.targets[come]))
        model.pending = np.count_nonzero(arrivals[:start] >= start)
        batch = rows.take(each[start : start + _STEP])
        answer = predicting.predict(model, batch, PredictOptions())
        kept += predicting.kept_records(model, batch, answer)
        chances += list(answer.fields["probability"])
    return np.array(chances)


def late_labels() -> None:
    print_header("Stream", "Rate", "Mean probability", "Log loss", "That of one flat rate")
    for name in ("hotel_rates", "RainIbk", "elecdemand", "Births", "baseball"):
        problem = _rearranged(whole := _problem(name), np.arange(min(len(whole.labels), 12_000)))
        clicks = 1 * (problem.labels > np.quantile(whole.labels, 0.8))
        chances, clicks = _served_late(problem.inputs, clicks)[_WAIT + 1000 :], clicks[_WAIT + 1000 :]
        losses = (
            -np.log(np.where(clicks, one, 1 - one).clip(1e-6)).mean() for one in (chances, clicks.mean())
        )
        print_row(name, f"{clicks.mean():.1%}", f"{chances.mean():.1%}", *(f"{loss:.3f}" for loss in losses))


def _losses_after(problem: Problem, change: int) -> np.ndarray:
    """From 100 to 500 rows after the change, and from there to 1,500."""
    model, answers = Tricklefit(problem), []
    model.learn(slice(0, change))
    for start in range(change, change + 1500, 50):
        answers.append(model.predict(slice(start, start + 50)))
        model.learn(slice(start, start + 50))
    served = np.concatenate(answers)
    return np.array(
        [problem.loss(slice(change + a, change + b), served[a:b]) for a, b in ((100, 500), (500, 1500))]
    )


def units() -> None:
    ratios: dict[tuple[str, float], list[np.ndarray]] = {}
    for name in ("diamonds", "airfare", "nlswork", "Chem97"):
        problem = _problem(name)
        change = min(len(problem.labels) - 1500, 10_000)
        usual, best = _losses_after(problem, change), _best_input(problem)
        for factor in (0.1, 2.2, 1000):
            factors = np.where(np.arange(len(problem.labels)) < change, 1, factor)
            label = problem._replace(labels=problem.labels * factors)
            one_input = problem._replace(
                inputs=problem.inputs.assign(**{best: problem.inputs[best] * factors})
            )
            ratios.setdefault(("The label", factor), []).append(_losses_after(label, change) / factor / usual)
            ratios.setdefault(("The best input", factor), []).append(_losses_after(one_input, change) / usual)
    print_header("Column", "Times", "100 to 500 rows later", "500 to 1,500")
    for case, own in sorted(ratios.items()):
        print_row(*case, *(f"{geometric_mean(column):.2f}" for column in np.transpose(own)))


def _forecast_errors(model: Model, rows: Batch, ahead: int) -> np.ndarray:
    """In the second and third block after a change, the next four, and the rest."""
    errors = []
    for block in rows.split(ahead):
        errors.append(
            np.abs(predicting.predict(model, block, PredictOptions()).chosen - block.targets).mean()
        )
        model.learn(block)
    return np.array([fmean(errors[1:3]), fmean(errors[3:7]), fmean(errors[7:])])


def units_in_time() -> None:
    ratios: dict[tuple[float, float], list[np.ndarray]] = {}
    for kind in series.HELD_OUT.values():
        values = kind.load(None)
        model = Model(ModelSpec(name="m", task="regression", features={"at": "datetime"}, time="at"))
        rows = batch_of(model, pd.DataFrame({"at": values.index.as_unit("s").astype("int64")}), values)
        after = min(28, len(rows) // 2 // kind.ahead) * kind.ahead
        earlier, later = rows.cut([len(rows) - after])
        model.learn(earlier)
        usual = _forecast_errors(model.copy(), later, kind.ahead)
        for factor, offset in ((0.1, 0), (0.45, 0), (2.2, 0), (1000, 0), (1.8, 32)):
            changed = replace(later, targets=factor * later.targets + offset)
            errors = _forecast_errors(model.copy(), changed, kind.ahead)
            ratios.setdefault((factor, offset), []).append(errors / factor / usual)
    print_header("Times", "Plus", "Blocks 2 and 3", "4 to 7", "8 to 28")
    for case, own in ratios.items():
        print_row(*case, *(f"{geometric_mean(one):.2f} ({max(one):.1f})" for one in np.transpose(own)))


def _loss_in_order(problem: Problem, order: np.ndarray) -> tuple[float, str]:
    """On the rows after those in `order`; and the coverage."""
    rest = slice(len(order), len(problem.labels))
    model = Tricklefit(_rearranged(problem, np.append(order, np.arange(rest.start, rest.stop))))
    model.learn(slice(0, len(order)))
    return problem.loss(rest, model.predict(rest)), f"{fmean(model.held):.0%}" if model.held else ""


def sorted_tables() -> None:
    print_header("Table", "Sorted by its label", "Coverage", "By the input that correlates best", "Coverage")
    for name in ("airfare", "nlswork", "Chem97", "k401ksubs", "flchain", "Yogurt", "Hawks"):
        problem = _problem(name)
        learned, cells = 4 * len(problem.labels) // 5, []
        shuffled = _loss_in_order(problem, np.arange(learned))[0]
        for column in (problem.labels, problem.inputs[_best_input(problem)].to_numpy()):
            loss, coverage = _loss_in_order(problem, np.argsort(column[:learned], kind="stable"))
            cells += f"{loss / shuffled:.2f}", coverage
        print_row(name, *cells)


if __name__ == "__main__":
    late_labels()
    units()
    units_in_time()
    sorted_tables()
