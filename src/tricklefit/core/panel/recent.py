"""The keys, times and labels of the latest samples, which a panel needs to follow the unit of an input."""

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.ensemble.forgetting import losses_of
from tricklefit.core.ensemble.rounds import Ensemble
from tricklefit.core.ensemble.unit_change import ROWS_BEFORE
from tricklefit.core.features.stage import Rows
from tricklefit.core.learners.protocol import Setup
from tricklefit.core.panel.effects import Effects
from tricklefit.core.panel.history import LARGEST, History
from tricklefit.core.panel.horizons import Asked
from tricklefit.core.panel.keys import NO_KEY
from tricklefit.core.state import require, within
from tricklefit.core.tasks import REGRESSION

# The last is the loss of the sample's score from the start of its round, without any history.
KEY, TIME, LABEL, LOSS = range(4)
_USUAL_ROUNDS = 5


class Recent:
    def __init__(
        self, setup: Setup, ensemble: Ensemble, effects: Effects | None, history: History | None
    ) -> None:
        self._task, self._scaler = setup.task, setup.features.scaler
        self._ensemble, self._effects, self._history = ensemble, effects, history
        self._samples = setup.state.add("recent.samples", np.empty((0, LOSS + 1)), "append")
        self._usual = setup.state.add("recent.usual_loss", np.zeros(1))

    @property
    def usual_loss(self) -> float:
        return float(self._usual.data[0])

    def add(self, asked: Asked, labels: Floats, guesses: Floats) -> None:
        times = asked.times if self._history else np.zeros(len(labels))
        with np.errstate(all="ignore"):
            samples = np.column_stack([asked.keys, times, labels, losses_of(self._task, labels, guesses)])
        # Unlike `clip`, these turn NaN into the limit.
        self._samples.extend(np.fmax(np.fmin(samples, LARGEST), -LARGEST))

    def loss_on_latest(self, rows: Rows, scores: Floats) -> float:
        if len(scores) > self._samples.size:
            return np.nan
        latest = self._samples.used[-len(scores) :]
        if self._effects:
            keys = latest[:, KEY].astype(np.int32)
            self._effects.add_guesses(keys, self._ensemble.round_number, rows.numbers, scores.reshape(-1))
        return float(losses_of(self._task, latest[:, LABEL], scores).mean())

    def follow_conversion(self, rows: int) -> None:
        misread = self._samples.used[-rows:]
        if self._effects and self._scaler:
            self._effects.take_scales(self._scaler)
        if self._history and self._task.kind == REGRESSION:
            for key in set(misread[:, KEY].astype(int).tolist()) - {NO_KEY}:
                self._history.drop_scores(key, misread[:, TIME].min())

    def end_round(self) -> None:
        if len(samples := self._samples.used):
            loss = samples[:, LOSS].mean()
            # A bad round counts as at most twice the usual, so that it cannot excuse the next ones.
            self._usual.data += (min(loss, 2 * self.usual_loss or loss) - self.usual_loss) / _USUAL_ROUNDS
            self._samples.replace(samples[-ROWS_BEFORE:])

    def forget_keys(self) -> None:
        self._samples.replace(self._samples.used[:0])

    def check(self, keys: int) -> None:
        samples = self._samples.used
        require(self._usual.size == 1 and within(self._usual.used, 0, LARGEST), "the panel's usual loss")
        require(
            within(samples[:, KEY], NO_KEY, keys - 1) and within(samples[:, LOSS], 0, LARGEST),
            "a recent sample",
        )
