"""What a model reports about itself, in the service and in a user's process alike."""

from typing import Any

import numpy as np

from tricklefit.core import categories, explaining, weights
from tricklefit.core.learners.linear import table
from tricklefit.core.metrics import comparison
from tricklefit.core.model import Model
from tricklefit.replies import (
    Candidate,
    ChallengerReport,
    Importance,
    KeyMetrics,
    KeyScores,
    Metrics,
    MetricsReport,
    ModelInfo,
    StrongestWeights,
)


def info(model: Model, *, expired: int, **of_queue: Any) -> ModelInfo:
    """The arguments are the fields that the model's queue knows, and the model does not."""
    spec, candidates = model.spec, _candidates(model)
    return ModelInfo(
        **dict(spec),
        **of_queue,
        known_classes=model.classes if model.multiclass else None,
        metrics=metrics(model),
        capped_steps=model.total(table.CAPPED_STEPS),
        expired=expired,
        dropped=expired if spec.late_labels and spec.late_labels.default is None else 0,
        state_bytes=model.state.nbytes,
        features_seen=model.features.width + len(model.features.vocabulary),
        features_dropped=model.features.vocabulary.dropped,
        full=model.full,
        linear=model.plan.linear,
        challenger=challenger(model),
        leader=max(candidates, key=lambda one: one.share).name if candidates else None,
        candidates=candidates,
    )


def _candidates(model: Model) -> list[Candidate] | None:
    if model.ensemble is None:
        return None
    blend = model.ensemble.blend
    return [
        Candidate(name=one.name, rule=one.rule.name, params=one.params.model_dump(), loss=loss, share=share)
        for one, loss, share in zip(model.learners, blend.losses, blend.shares, strict=True)
    ]


def strongest(model: Model, limit: int, label: str | None, position: int) -> StrongestWeights:
    return StrongestWeights(weights=weights.strongest_weights(model, limit, label), position=position)


def importance(model: Model, position: int) -> Importance:
    return Importance(inputs=explaining.importances(model), position=position)


def metrics_report(model: Model, position: int) -> MetricsReport:
    scoreboard = model.scoreboard
    return MetricsReport(
        metrics=metrics(model, by_class=True),
        history=scoreboard.history(),
        drift=scoreboard.drift_events(),
        restores=model.restores,
        recent_predictions=scoreboard.recent_predictions() if model.regression else None,
        position=position,
    )


def metrics(model: Model, *, by_class: bool = False) -> Metrics:
    report = model.scoreboard.metrics(by_class=by_class)
    if model.panel and model.panel.forecaster:
        report.by_distance = model.panel.forecaster.by_distance(model.panel.usual_factor)
    return report


def key_metrics(model: Model, key: str | None, limit: int, position: int) -> KeyMetrics:
    """Those of one key, or else of the keys that do worst."""
    panel = model.panel
    if panel is None or (vocabulary := panel.keys.vocabulary) is None:
        raise categories.no_keys()
    numbers = (
        panel.keys.worst(limit) if key is None else np.array([categories.key_number(model, key)], np.int32)
    )
    keys = []
    for number in numbers.tolist():
        samples, loss = panel.keys.scores_of(number)
        quality = {"mae": loss} if model.regression else {"accuracy": 1 - loss}
        keys.append(KeyScores(key=vocabulary.spelling(number)[1][0], samples=samples, **quality))
    if panel.units and panel.effects:
        noises = panel.effects.noises(numbers) * panel.units.of(numbers).factors
        for scores, noise in zip(keys, noises.tolist(), strict=True):
            scores.noise = noise
    return KeyMetrics(keys=keys, total=len(vocabulary), dropped=vocabulary.dropped, position=position)


def challenger(model: Model) -> ChallengerReport | None:
    if model.challenger is None:
        return None
    other, (samples, losses, better) = model.challenger.model, model.challenger.comparison.standing()
    ahead = bool(model.ensemble and other.ensemble)
    own, theirs = model.spec.model_dump(), other.spec.model_dump()
    report = ChallengerReport(
        rule=other.spec.rule,
        spec={field: value for field, value in theirs.items() if value != own[field]},
        samples=samples,
        scored_on="rows_ahead" if ahead else "next_sample",
        metric="mae" if model.regression else "accuracy",
        verdict="too few samples to compare them",
    )
    if not samples:
        return report
    errors = losses[:, comparison.ERROR_AHEAD if ahead else comparison.ERROR]
    report.model, report.challenger = (errors if model.regression else 1 - errors).tolist()
    figures = f"MAE {errors[1]:.4g} against {errors[0]:.4g}"
    if not model.regression:
        figures = f"accuracy {1 - errors[1]:.1%} against {1 - errors[0]:.1%}"
    next_sample, cautious = comparison.ERROR, comparison.ERROR_AHEAD
    if not model.regression and model.plan.rule.probabilities and other.plan.rule.probabilities:
        # Accuracy is blind to rare events.
        next_sample, cautious = comparison.BRIER, comparison.BRIER_AHEAD
        briers = losses[:, cautious if ahead else next_sample]
        figures += f", Brier score {briers[1]:.4g} against {briers[0]:.4g}"
    # Both scores must name the same winner. One sample ahead favours a model that copies the last label,
    # and the start of a round favours a young model, whose rounds are short.
    winner = better[next_sample] if better[next_sample] == better[cautious] else None
    leader = model if winner == "model" else other
    if winner and not leader.ensemble and leader.scoreboard.labels_repeat:
        report.verdict = (
            f"labels come in runs, so {leader.spec.rule} may lead only by copying the last: {figures}"
        )
        return report
    outcome = {"challenger": "is better", "model": "is worse", None: "is not clearly better or worse"}[winner]
    report.better, report.verdict = winner, f"the challenger {outcome}: {figures}"
    return report


def is_undone(model: Model, position: int) -> bool:
    """Whether the model's present state does not descend from the one at this position."""
    return any(mark.undid_after < position < mark.position for mark in model.restores)
