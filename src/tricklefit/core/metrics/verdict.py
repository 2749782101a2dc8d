"""Whether a model is worth having, beside the best guess that needs no model."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.metrics import tally
from tricklefit.core.metrics.scores import losses
from tricklefit.replies import Scores

_FEWEST_SAMPLES = 20
# Where one class is this common, accuracy says little and log loss decides.
_RARE_FROM = 0.9
_FEWEST_RARE_EVENTS = 30
# A lead counts if chance would seldom give it: by so many standard errors, or by this log-likelihood ratio.
_STANDARD_ERRORS, _LOG_LIKELIHOOD = 2.0, 2.0
_GUESSES = {"mean": "the mean", "majority": "the most common class", "last_label": "the last known label"}


class Verdict(NamedTuple):
    baseline: float
    """The best baseline's recent accuracy or MAE."""
    beats_baseline: bool | None
    """None while there are too few samples to say."""
    words: str
    for_rare_events: Scores
    """The recent scores or, if those hold too few of the rare class, the lifetime's."""


def verdict_on(rows: Floats, recent: Scores, lifetime: Callable[[], Scores]) -> Verdict:
    """`rows` are those of the `recent` scores, with the columns of `tally`."""
    regression = recent.mae is not None
    name = (min if regression else max)(recent.baselines, key=recent.baselines.__getitem__)
    baseline, guess, majority = recent.baselines[name], _GUESSES[name], recent.baselines.get("majority", 0)
    if recent.samples < _FEWEST_SAMPLES:
        return Verdict(baseline, None, "too few samples to say how good it is", recent)
    too_rare = majority >= _RARE_FROM and recent.samples * (1 - majority) < _FEWEST_RARE_EVENTS
    rare = lifetime() if too_rare else recent
    leads = rows[:, tally.LAST_LABEL_LOSS if name == "last_label" else tally.NAIVE_LOSS] - losses(
        rows, regression
    )
    lead, margin = leads.mean(), _STANDARD_ERRORS * leads.std() / np.sqrt(len(rows))
    if regression:
        figures = f"MAE {recent.mae:.4g} against {baseline:.4g}"
    else:
        figures = f"accuracy {recent.accuracy:.1%} against {baseline:.1%}"
    if rare.log_loss is not None and rare.baseline_log_loss is not None:
        gain, least = rare.baseline_log_loss - rare.log_loss, _LOG_LIKELIHOOD / rare.samples
        # A model can rank rows well and still seldom find the rarer class the likelier one.
        if majority >= _RARE_FROM or (name == "majority" and lead <= margin and gain > least):
            lead, margin, guess = gain, least, "the overall rate"
            figures = f"log loss {rare.log_loss:.4g} against {rare.baseline_log_loss:.4g}"
    comparison = "better" if lead > margin else "not clearly better" if lead > 0 else "no better"
    return Verdict(baseline, bool(lead > margin), f"{comparison} than guessing {guess}: {figures}", rare)
