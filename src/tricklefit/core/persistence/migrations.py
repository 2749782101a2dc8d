"""Brings stored state from an older format up to the present one, array by array."""

from typing import Any

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.model import Model
from tricklefit.core.specs import Blueprint
from tricklefit.core.state import Arrays, require
from tricklefit.schema import ModelSpec

Header = dict[str, Any]

# Version 1's array layouts. They stay as they are here, whatever becomes of the code that wrote them.
_TEMPERATURE, _OFFSET, _SHARE = 0, 1, 8
_SAMPLES, _TOTALS = 1, [0, 3, 4, 5]


def from_version_1(header: Header, old: Arrays) -> tuple[Header, Arrays]:
    """Version 1 did not name its learners, and its `auto` was judged one sample ahead."""
    spec, arrays = ModelSpec.from_stored(header["spec"]), dict(old)
    arrays["vocabulary.counters"] = np.append(arrays.pop("vocabulary.full"), 0)
    arrays["vocabulary.last_used"] = np.zeros(len(arrays["vocabulary.keys"]), np.uint8)
    arrays["vocabulary.spellings"] = np.arange(len(arrays["vocabulary.keys"]), dtype=np.int32)
    for name in [name for name in arrays if name.endswith(".notes")]:
        arrays[name.removesuffix("notes") + "statistics"] = arrays.pop(name)
    kinds = spec.feature_types
    ids = {name: place for place, name in enumerate(sorted(kinds, key=lambda name: kinds[name] == "number"))}
    inputs = {"input_ids": ids, "cross_ids": list(range(len(spec.crosses)))}
    if spec.rule == "auto":
        learners = _upgrade_blend(spec, inputs, header["classes"], arrays)
    else:
        learners, arrays["samples"] = {"learner": {"rule": spec.rule}}, arrays["learner.counters"][[_SAMPLES]]
    return header | {"blueprint": inputs | {"learners": learners}}, arrays


def _upgrade_blend(spec: ModelSpec, inputs: Header, classes: list[Any], arrays: Arrays) -> Header:
    """Changes `arrays`, and returns the learners. It serves the same scores, through the same learners."""
    learners, standings = _candidates_of_version_1(spec), arrays.pop("blend.standings")
    require(len(standings) == len(learners), "the size of the blend")
    standing_of, notes = dict(zip(learners, standings, strict=True)), arrays.pop("blend.statistics")
    samples = int(notes[3])
    if "series" in learners:
        _fold_series(arrays)
        learners["series"]["params"]["covariance"] = (
            "full" if arrays["series.covariance"].size else "diagonal"
        )
    for name in [
        name for name in learners if name in ("quick", "level", "series") and not standing_of[name][_SHARE]
    ]:
        del learners[name]
        for key in [key for key in arrays if key.startswith(f"{name}.")]:
            del arrays[key]
    for key in (f"{name}.{part}" for name in learners for part in ("dense", "cells")):
        arrays[key] = np.concatenate([arrays[key], arrays[key][:, :1]], axis=1)
    if "scaler.stats" in arrays:
        arrays["scaler.frozen"] = arrays["scaler.stats"][:2]
    arrays["weighting.gauge"] = np.append(arrays["weighting.gauge"], 10.0)
    arrays["samples"] = np.array([samples])

    # What version 1 did not have starts as in a new model, and is then told what the old one knew.
    blueprint = Blueprint.parse(spec, inputs | {"learners": learners})
    blank = Model(spec, blueprint)
    assert blank.ensemble is not None
    if blank.task.classes_grow:
        blank.task.set_classes(classes)
    kept = np.array([standing_of[name] for name in learners])
    support, errors = (
        arrays["metrics.support"],
        arrays["metrics.recent"][:, 0] - arrays["metrics.recent"][:, 1],
    )
    blank.ensemble.take_over(
        samples,
        factors=kept[:, _SHARE] * kept[:, _TEMPERATURE],
        offset=float(sum((kept[:, _SHARE] * kept[:, _OFFSET]).tolist())),
        counts=support if len(support) else np.full(len(blank.classes) or blank.outputs, samples),
        errors=errors,
        labels=_known_labels(arrays) if blank.regression else np.zeros(1),
    )
    if blank.ensemble.early_rate and spec.late_labels and (default := spec.late_labels.default) is not None:
        blank.ensemble.early_rate.take_over(samples, support, arrays["metrics.recent"][:, 0], default)
    arrays |= {name: array for name, array in blank.state.arrays().items() if name not in arrays}
    if blank.regression:
        arrays["noise.runs"] = np.zeros((len(arrays["vocabulary.keys"]), 2), np.int32)
        arrays["intervals.facts"][1] = len(arrays["vocabulary.keys"])
    arrays["next_sample.totals"][-1] = arrays["metrics.totals"][1]
    return learners


def _known_labels(arrays: Arrays) -> Floats:
    """The latest ones, and two that lie three standard deviations from the mean of all."""
    samples, origin, total, spread = arrays["metrics.totals"][_TOTALS]
    ends = origin + total / max(samples, 1) + np.sqrt(spread / max(samples, 1)) * np.array([-3, 3])
    return np.concatenate([arrays["metrics.recent"][:, 0], ends if samples else []])


def _fold_series(arrays: Arrays) -> None:
    """It saw the last labels too, but kept what it served as plain weights. Those stay, with its variances."""
    served, inner = arrays.pop("series.folded"), arrays["series.dense"]
    width = served.shape[2] - 1
    kept = np.append(np.arange(width, 2 * width), -1)
    arrays["series.dense"] = np.concatenate([served, inner[:, 1:, kept]], axis=1)
    if arrays["series.covariance"].size:
        arrays["series.covariance"] = arrays["series.covariance"][:, kept][:, :, kept]
    del arrays["series.memory"]


def _candidates_of_version_1(spec: ModelSpec) -> Header:
    kinds = list(spec.feature_types.values())
    inputs, numbers, text = len(kinds) + len(spec.crosses) + 1, kinds.count("number"), "text" in kinds
    outputs = len(spec.classes or range(50)) if spec.task == "multiclass" else 1
    costly = text or kinds.count("category") + len(spec.crosses) >= 12

    def learner(
        widest: int, prior: float, sparse: float, drift: float = 0, bias_drift: float = 0, **more: float
    ) -> Header:
        full = numbers <= widest and outputs * (numbers + 1) ** 2 <= 1 << 19
        params = {
            "prior_variance": prior,
            "sparse_variance": sparse * (10 if text else 1),
            "drift": drift / inputs,
            "bias_drift": bias_drift,
            "covariance": "full" if full else "diagonal",
        }
        return {"rule": "rls" if spec.task == "regression" else "bayesian_logistic", "params": params | more}

    late, in_runs = spec.late_labels, spec.late_labels and spec.late_labels.default is not None
    if spec.task == "regression":
        if in_runs:
            return {"steady": learner(256, 1.0, 1 / inputs, 1e-9, outlier_limit=1e4)}
        found = {
            "cautious": learner(128, 0.7 / inputs, 0.7 / inputs, outlier_limit=12),
            "steady": (late or not costly) and learner(256, 1e4, 3.0, outlier_limit=100),
            "slow": learner(128, 0.5, 0.5, 1e-4, 1e-4, outlier_limit=12),
            "quick": not (late or costly) and learner(32, 1.0, 1.0, 0.02, 5e-3, outlier_limit=12),
            "level": not (late or costly) and learner(32, 1.0, 1.0, 1e-4, 0.07, outlier_limit=12),
            "series": not late and spec.scale and learner(32, 0.3, 1e-3, 1e-6, outlier_limit=1),
        }
    elif in_runs:
        return {"steady": learner(128, 0.5, 2 / inputs, 1e-7)}
    else:
        cheap, for_text = (
            not (costly or outputs > 100),
            {"rule": "logistic", "params": {"learning_rate": 0.3}},
        )
        found = {
            "cautious": for_text if text else learner(128, 4 / inputs, 1 / inputs),
            "steady": cheap and learner(128, 30.0, 2.0),
            "slow": not (text and outputs > 1 and not numbers) and learner(32, 100.0, 3.0, 1e-2, 1e-3),
            "quick": cheap and not late and learner(32, 20.0, 3.0, 0.3, 0.1),
            "level": cheap and not late and learner(0, 4 / inputs, 1 / inputs, 0.0, 30.0),
        }
    return {name: candidate for name, candidate in found.items() if candidate}
