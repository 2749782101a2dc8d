"""Forecasts from each key's recent labels and seasons, trusted according to how far a row lies beyond them."""

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.features.calendar import DAY
from tricklefit.core.metrics.tally import LARGEST_VALUE
from tricklefit.core.panel import horizons, origins
from tricklefit.core.panel.history import LABEL, LARGEST, History
from tricklefit.core.panel.horizons import (
    CHANGE,
    COEFFICIENTS,
    COUNT,
    FAMILIES,
    FIT_WIDTH,
    FITS,
    HELD,
    INTERVALS,
    JUMPS,
    LAST_LABEL,
    LONG_SEASON,
    MODEL,
    NEGATIVE,
    OCTAVES,
    PERIOD,
    REACH,
    SAMPLES,
    SHORT_SEASON,
    UNIT_OCTAVE,
    Asked,
    Horizons,
)
from tricklefit.core.panel.keys import Keys
from tricklefit.core.panel.lags import INPUTS
from tricklefit.core.state import State, require, within
from tricklefit.core.tasks import REGRESSION, Task
from tricklefit.replies import DistanceScores

_FEWEST_TO_REPORT = 10
# A period counts if labels a period apart correlate by so much more than some that lie closer together.
_CLEAR_PEAK, _SHORTEST_PERIOD = 0.25, 3


class Forecaster:
    def __init__(
        self, state: State, task: Task, keys: Keys, budget: int, *, clock: bool, has_inputs: bool
    ) -> None:
        """With `clock`, times are the seconds of a datetime, and have its seasons."""
        self._task, self._keys, self._clock, self._has_inputs = task, keys, clock, has_inputs
        self._most_fits = min(budget // (2 * 8 * FIT_WIDTH), FAMILIES * OCTAVES)
        self.history = History(state, keys, budget - 8 * FIT_WIDTH * self._most_fits)
        self._fits = state.add("horizons.fits", np.zeros((0, FIT_WIDTH)), "mark")
        self._places = state.add("horizons.places", np.zeros(FAMILIES * OCTAVES, np.int64))
        self._losses = state.add("horizons.losses", np.zeros((OCTAVES, HELD + 1)))
        self._facts = state.add("horizons.facts", np.zeros(NEGATIVE + 1))

    @property
    def reach(self) -> float:
        """The typical size of what the history adds to a score."""
        return float(self._facts.data[REACH])

    @property
    def jumps(self) -> float:
        """A jump of the shared scores says nothing about the labels, so lags are taken without it."""
        return float(self._facts.data[JUMPS])

    def forecast(self, asked: Asked, scores: Floats, out: Floats) -> None:
        horizons.forecast_rows(self._horizons(scores.shape[1]), self.history.arrays(), asked, scores, out)

    def learn(
        self,
        asked: Asked,
        this_round: int,
        known_outputs: int,
        targets: Floats,
        weights: Floats,
        next_scores: Floats,
        ahead_scores: Floats,
        out: Floats,
    ) -> None:
        """The scores come as they are without the history."""
        row, shared = 0, next_scores.copy()
        while row < len(targets):
            self._fits.reserve(self._fits.size + origins.FITS_A_SAMPLE)
            histories = self.history.arrays(growing=True)
            row = origins.learn_rows(
                self._horizons(shared.shape[1]), histories, asked, row, this_round, known_outputs,
                shared, targets, weights, next_scores, ahead_scores, out,
            )  # fmt: skip
            self.history.take_sizes(histories)
            self._fits.size = int(self._facts.data[FITS])

    def count_held(self, octaves: Floats, held: Floats) -> None:
        origins.count_held(self._losses.data, octaves, held)

    def end_round(self, jump: float) -> None:
        self._facts.data[JUMPS] = min(max(self.jumps + jump, -LARGEST), LARGEST)
        if not self._clock and len(self._keys):
            rows = self.history.rows_of(int(self._keys.latest(1)[0]))
            self._facts.data[PERIOD] = _period_of(rows[:, 0], rows[:, LABEL]) or self._facts.data[PERIOD]

    def by_distance(self, factor: float) -> list[DistanceScores]:
        """`factor` puts errors into the users' unit."""

        def quality(loss: float) -> float:
            return factor * loss if self._task.kind == REGRESSION else 1 - loss

        return [
            DistanceScores(
                up_to=2.0 ** (octave - UNIT_OCTAVE) * (DAY if self._clock else 1),
                samples=int(own[COUNT]),
                model=quality(own[MODEL]),
                last_label=quality(own[LAST_LABEL]),
                seasonal=quality(min(own[SHORT_SEASON], own[LONG_SEASON])),
                interval_coverage=own[HELD] if own[INTERVALS] >= _FEWEST_TO_REPORT else None,
            )
            for octave, own in enumerate(self._losses.used.tolist())
            if own[COUNT] >= _FEWEST_TO_REPORT
        ]

    def _horizons(self, outputs: int) -> Horizons:
        return Horizons(
            self._fits.data, self._fits.marks, self._places.data, self._losses.data, self._facts.data,
            np.empty((outputs + 1, INPUTS + 1)), self._most_fits, self._task.kind, self._clock, self._has_inputs,
        )  # fmt: skip

    def check(self) -> None:
        facts, fits = self._facts.used, self._fits.used
        sizes = (len(facts), self._places.size, self._losses.size)
        require(sizes == (NEGATIVE + 1, FAMILIES * OCTAVES, OCTAVES), "the size of the forecaster")
        require(
            facts[FITS] == len(fits) and within(self._places.used, 0, len(fits)), "the place of a regression"
        )
        require(within(facts[[SAMPLES, horizons.KEYS, NEGATIVE]], 0, 2**53), "the count of forecasts")
        require(within(facts[[CHANGE, REACH, PERIOD]], 0, LARGEST_VALUE), "the usual change")
        require(within(fits, -1e13, 1e13) and within(fits[:, :COEFFICIENTS], 0, 1e13), "a regression on lags")
        require(abs(facts[JUMPS]) <= LARGEST, "the sum of jumps")
        require(within(self._losses.used, 0, LARGEST_VALUE), "a loss by distance")
        self.history.check()


def _period_of(times: Floats, labels: Floats) -> float:
    """The shortest lag at which the labels' autocorrelation clearly peaks, or 0."""
    count = len(times)
    if count < 6 * _SHORTEST_PERIOD:
        return 0.0
    step = float(np.median(np.diff(times)))
    values = np.interp(times[-1] - step * np.arange(count), times, labels)
    with np.errstate(all="ignore"):
        # Changes rather than values, whose correlation a wandering level would swamp. Over a few steps, for less noise.
        reach = 1 + count // 200
        changes = values[reach:] - values[:-reach]
        changes = (changes - changes.mean()) / changes.std()
        correlations = np.fft.irfft(abs(np.fft.rfft(changes, 2 * count)) ** 2)[: count // 3] / count
    peaks = np.where(np.minimum.accumulate(correlations) < 0, correlations, 0.0)
    peaks[:_SHORTEST_PERIOD] = 0
    if not peaks.max() > max(_CLEAR_PEAK / 2, 4 / np.sqrt(count / reach)):
        return 0.0
    first = int(np.argmax(peaks >= 0.7 * peaks.max()))
    return step * (first + int(np.argmax(peaks[first : first + first // 3 + 1])))
