"""How well `auto` predicts rows whose labels it has not seen, beside what teams use today."""

from pathlib import Path
from statistics import fmean, geometric_mean

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

from benchmarks import streams
from benchmarks.forecasters import Problem, RetrainedLightGBM, RiverForest, Tricklefit, batch_of, blockwise
from tricklefit.core import predicting
from tricklefit.core.changes import applying
from tricklefit.core.model import Model
from tricklefit.schema import ModelChange, ModelSpec, PredictOptions

SETS = {"quality": streams.TARGETS, "quality-tuning": streams.TUNING, "quality-held-out": streams.HELD_OUT}
_TOO_SLOW_FOR_RIVER = {"hotel_rates", "ames", "movielens"}


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))


def _tables(chosen: dict[str, streams.Stream], data: Path | None) -> None:
    print_header(
        "Stream",
        "LightGBM's loss",
        "`auto`",
        "`linear`",
        "River's forest",
        "Reported / real error",
        "Coverage",
    )
    ratios: dict[str, list[float]] = {"auto": [], "linear": [], "forest": []}
    seconds = dict.fromkeys(("auto", "defaults", "stopped early"), 0.0)
    for name, stream in chosen.items():
        if not stream.is_in(data):
            print_row(name, f"skipped: {stream.source} is not in the folder given by --data", *[""] * 5)
            continue
        problem = Problem.of(stream.task, *stream.load(data))
        auto = Tricklefit(problem)
        forecasters = {
            "auto": auto,
            "linear": Tricklefit(problem, "linear"),
            "defaults": RetrainedLightGBM(problem, stops_early=False),
            "stopped early": RetrainedLightGBM(problem, stops_early=True),
        }
        if name in streams.TARGETS.keys() - _TOO_SLOW_FOR_RIVER:
            forecasters["forest"] = RiverForest(problem)
        results = {who: blockwise(problem, forecaster) for who, forecaster in forecasters.items()}
        peer = min(results["defaults"][0], results["stopped early"][0])
        for who in ratios.keys() & results.keys():
            ratios[who].append(results[who][0] / peer)
        for who in seconds:
            seconds[who] += results[who][1]
        print_row(
            name,
            f"{peer:.4g}",
            *(f"{ratios[who][-1]:.2f}" if who in results else "not run" for who in ratios),
            f"{fmean(auto.reported) / fmean(auto.errors):.2f}",
            f"{fmean(auto.held):.0%}" if auto.held else "",
        )
    means = (f"**{geometric_mean(own):.3f}**" if own else "" for own in ratios.values())
    print_row("**Geometric mean**", "", *means, "", "")
    print(
        "\nCPU seconds: `auto` {:.1f}; LightGBM {:.1f} with its defaults, and {:.1f} stopped early".format(
            *seconds.values()
        )
    )


def _text(data: Path) -> None:
    train = pd.read_csv(data / "banking77-train.csv")
    test = pd.read_csv(data / "banking77-test.csv")
    print_header("Banking77, examples a class", "`auto`", "`linear`", "TF-IDF and a linear SVM")
    for count in (5, 10, None):
        examples = train.groupby("category").sample(count, random_state=0) if count else train
        examples, accuracies = examples.sample(frac=1, random_state=0), []
        for rule in ("auto", "linear"):
            model = Model(ModelSpec(name="m", rule=rule, task="multiclass", features={"text": "text"}))
            model.learn(batch_of(model, examples, examples.category))
            accuracies.append(predicting.evaluate(model, batch_of(model, test, test.category)).accuracy)
        grams = make_union(
            TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
            TfidfVectorizer(ngram_range=(2, 5), analyzer="char_wb", sublinear_tf=True),
        )
        peer = make_pipeline(grams, LinearSVC()).fit(examples.text, examples.category)
        print_row(
            count or "all", *(f"{one:.1%}" for one in (*accuracies, peer.score(test.text, test.category)))
        )


def _changed_classes(data: Path) -> None:
    """A rename, a merge and a retirement, after 6,000 shuffled samples. Labels keep their old names throughout."""
    train = pd.read_csv(data / "banking77-train.csv").sample(frac=1, random_state=1)
    test = pd.read_csv(data / "banking77-test.csv")
    names = {"card_arrival": "card_delivery", "pending_top_up": "top_up_failed"}
    change = ModelChange(rename_classes=names, retire_classes=["exchange_rate"])
    gone, truths = [*names, *change.retire_classes], test.category.replace(names)
    merged, others = truths == "top_up_failed", ~test.category.isin([*gone, "top_up_failed"])

    def report(when: str, model: Model) -> None:
        served = pd.Series(
            predicting.predict(model, batch_of(model, test, test.category), PredictOptions()).fields["y"]
        )
        right = served.replace(names) == truths
        print_row(when, served.isin(gone).sum(), f"{right[merged].mean():.1%}", f"{right[others].mean():.2%}")

    print_header("Banking77", "Predictions of the three old names", "The merged class", "The other classes")
    unchanged = Model(ModelSpec(name="m", task="multiclass", features={"text": "text"}))
    unchanged.learn(batch_of(unchanged, train[:6000], train.category[:6000]))
    report("Before the change", unchanged)
    changed = applying.changed(unchanged.copy(), change)
    report("Straight after it", changed)
    for when, model in (("4,003 samples later", changed), ("The same without the change", unchanged)):
        model.learn(batch_of(model, train[6000:], train.category[6000:]))
        report(when, model)


def main(group: str, data: Path | None) -> None:
    _tables(SETS[group], data)
    if group == "quality":
        if data and (data / "banking77-train.csv").is_file():
            _text(data)
            _changed_classes(data)
        else:
            print("\nText is skipped: the Banking77 files are not in the folder given by --data")
