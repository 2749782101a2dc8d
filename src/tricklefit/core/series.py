"""The recent labels that a model with `time` forecasts from."""

import numpy as np

from tricklefit.batch import Batch
from tricklefit.core.model import Model
from tricklefit.core.panel.history import LABEL, TIME
from tricklefit.core.panel.keys import NO_KEY
from tricklefit.errors import Invalid, NotFound, shown
from tricklefit.replies.explanations import Series


def latest_labels(model: Model, key: str | None, limit: int, position: int) -> Series:
    """Those of one key, or else of the first that the model holds."""
    panel = model.panel
    if not (panel and panel.forecaster and model.regression):
        raise Invalid('only a regression model created with "time" has a series', code="no_series")
    vocabulary, number = panel.keys.vocabulary, 0
    if key is not None:
        if vocabulary is None:
            raise Invalid('only a model created with "per" has keys', code="no_keys")
        cell = np.frombuffer(model.plan.columns.category(key), np.uint8)
        row = Batch(np.empty((1, 0)), np.array([[len(cell)]], np.int32), cell)
        if (number := int(panel.keys.numbers(row, grow=False)[0])) == NO_KEY:
            raise NotFound(f"the model holds no key {shown(key)}", code="key_not_found")
    if not len(panel.keys):
        return Series(times=[], labels=[], position=position)
    rows = panel.forecaster.history.rows_of(number)[-limit:]
    name = None if vocabulary is None else vocabulary.spelling(number)[1][0]
    return Series(key=name, times=rows[:, TIME].tolist(), labels=rows[:, LABEL].tolist(), position=position)
