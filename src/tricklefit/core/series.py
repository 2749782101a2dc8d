"""The recent labels that a model with `time` forecasts from."""

import numpy as np

from tricklefit.core import categories
from tricklefit.core.model import Model
from tricklefit.core.panel.history import LABEL, TIME
from tricklefit.errors import Invalid
from tricklefit.replies.explanations import Series


def latest_labels(model: Model, key: str | None, limit: int, position: int) -> Series:
    """Those of one key, or else of the first that the model holds. All are in its present unit."""
    panel = model.panel
    if not (panel and panel.forecaster and model.regression):
        raise Invalid('only a regression model created with "time" has a series', code="no_series")
    vocabulary, number = panel.keys.vocabulary, 0 if key is None else categories.key_number(model, key)
    if not len(panel.keys):
        return Series(times=[], labels=[], position=position)
    rows = panel.forecaster.history.rows_of(number)[-limit:]
    assert panel.units
    labels = panel.units.of(np.array([number], np.int32)).forward(rows[:, LABEL])
    name = None if vocabulary is None else vocabulary.spelling(number)[1][0]
    return Series(key=name, times=rows[:, TIME].tolist(), labels=labels.tolist(), position=position)
