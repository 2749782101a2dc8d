"""Prediction intervals by normalised conformal prediction (Papadopoulos, Gammerman and Vovk 2008).

A row's spread is the usual error, widened by what the model does not know of the row, and multiplied by what a
learner of the errors' size says. The interval is the multiple of that spread within which the wanted share of
recent labels fell. All errors are those of predictions from the start of their round.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Floats
from tricklefit.core.ensemble.bounds import FROZEN_HIGH, FROZEN_LOW, Bounds, distance_outside
from tricklefit.core.ensemble.stacking import LARGEST_ERROR
from tricklefit.core.features.encoding import CATEGORY, KINDS, Encoded, entries_of
from tricklefit.core.features.stage import Rows
from tricklefit.core.jit.compiled import Indices, InputMatrix, InputVector, Kernel, Matrix, Vector, inline
from tricklefit.core.learners.linear.learner import LinearLearner
from tricklefit.core.learners.linear.rules import rls
from tricklefit.core.learners.protocol import Candidate, Labels, Round, Setup
from tricklefit.core.state import require, within

REPORTED_COVERAGE = 0.9
# As they were when the round began: the usual error, the vocabulary's size, the reported interval's multiple, and the
# share of labels that are 0. Then the count of those in this round.
USUAL_ERROR, FEATURES, REPORTED_MULTIPLE, ZERO_SHARE, ZEROS = range(5)

# Errors are counted by the logarithm of their ratio to the spread.
_BINS, _BINS_A_UNIT, _LOWEST = 160, 8.0, -10.0
_COUNTED_SAMPLES = 6000
_LARGEST_LOG_FACTOR = 3.0
# A tight prior, so that rows get intervals of their own only on much evidence.
_NOISE = Candidate(
    rls.RULE,
    rls.Params(prior_variance=0.02, sparse_variance=0.02, drift=1e-7, outlier_limit=0, covariance="diagonal"),
)
_OWN_INPUTS, _WIDEST_FULL = 3, 64


class Spreads(NamedTuple):
    """For rows whose usual error is not the model's, but depends on their key or their distance in time."""

    usual: Floats
    """NaN where it is the model's after all."""
    volatility: Floats
    """With `time`: how much labels at the row's time of day or week vary, in usual steps. NaN if unknown."""
    blind: NDArray[np.bool]
    """It allows for the row's missing inputs already."""


class Known(NamedTuple):
    ranges: Matrix
    effects: Vector
    """For each input, the typical size of its part in the score."""
    facts: Vector
    sources: Indices
    input_by_source: Indices
    input_sources: Indices


@inline
def _damped(value: float) -> float:
    return value / (1 + abs(value) / 3)


@inline
def _squared_ratio(effect: float, usual: float) -> float:
    return min(effect / usual, 1e6) ** 2


@Kernel
def describe_rows(
    known: Known,
    raw: InputMatrix,
    numbers: InputMatrix,
    sparse: Encoded,
    values: InputVector,
    inputs: Matrix,
    spreads: Vector,
) -> None:
    """Writes the inputs of the learner of errors, and each row's spread before that learner's factor."""
    width, usual = raw.shape[1], known.facts[USUAL_ERROR]
    low, high = known.ranges[FROZEN_LOW, -1], known.ranges[FROZEN_HIGH, -1]
    categories = 0.0
    for place in range(len(known.input_sources)):
        if known.input_sources[place] % KINDS == CATEGORY:
            categories += _squared_ratio(known.effects[width + place], usual)
    for row in range(len(raw)):
        unknown, own = categories, inputs[row]
        for entry in entries_of(sparse, row):
            source = known.sources[sparse.ids[entry]]
            if sparse.ids[entry] < known.facts[FEATURES] and source % KINDS == CATEGORY:
                unknown -= _squared_ratio(known.effects[width + known.input_by_source[source]], usual)
        for column in range(width):
            value = raw[row, column]
            if value != value:
                unknown += _squared_ratio(known.effects[column], usual)
            else:
                distance = distance_outside(known.ranges, column, value)
                unknown += distance * distance * (1 + _squared_ratio(known.effects[column], usual))
            own[column] = _damped(numbers[row, column]) if value == value else 0.0
            own[width + column] = abs(own[column]) - 0.6
        # The size of an error often grows with the prediction, or with its root. All inputs are of about unit size.
        level = min(max((values[row] - low) / (high - low), 0.0), 1.0) if low < high else 0.5
        widening = math.sqrt(1 + max(unknown, 0.0))
        own[-3], own[-2], own[-1] = 8 * (level - 0.5), 4 * math.sqrt(level) - 3, min(math.log(widening), 1.0)
        spreads[row] = usual * widening


@Kernel
def count_errors(
    counts: Vector,
    errors: Vector,
    spreads: InputVector,
    log_factors: InputVector,
    multiple: float,
    held: Vector,
    counted: InputVector,
) -> None:
    """Also turns each error into the target of the learner of errors. `counted` is 1 or 0 for each."""
    for row in range(len(errors)):
        ratio = min(errors[row] / spreads[row], 1e100)
        log_factor = min(max(log_factors[row], -_LARGEST_LOG_FACTOR), _LARGEST_LOG_FACTOR)
        log_ratio = math.log(ratio + 1e-100) - log_factor
        counts[int(min(max((log_ratio - _LOWEST) * _BINS_A_UNIT, 0), _BINS - 1))] += counted[row]
        held[row] = log_ratio <= multiple
        # Between the logarithm, which a chance near-miss would dominate, and the error, which an outlier would.
        step = min(math.log(math.exp(log_ratio) + 0.1), _LARGEST_LOG_FACTOR) + 0.4
        # The first sample had no spread to be measured against.
        errors[row] = log_factor + step * counted[row] if spreads[row] < LARGEST_ERROR / 10 else 0.0


class Intervals:
    def __init__(self, setup: Setup, bounds: Bounds, *, timed: bool) -> None:
        state, self._features, self._bounds = setup.state, setup.features, bounds
        self._state = state
        self._timed, self._width = timed, 2 * setup.features.width + timed + _OWN_INPUTS
        # The parts of a calendar overlap much, which only a full covariance sorts out.
        full = _NOISE._replace(params=_NOISE.params.model_copy(update={"covariance": "full"}))
        candidate = full if timed and self._width <= _WIDEST_FULL else _NOISE
        self._noise = LinearLearner(replace(setup, blended=True), "noise", candidate, self._width)
        self._effects = state.add("intervals.effects", np.zeros(len(setup.features.inputs)))
        self._facts = state.add("intervals.facts", np.array([LARGEST_ERROR, 0, 0, 0, 0]))
        self._counts = state.add("intervals.counts", np.zeros(_BINS))

    @property
    def learner(self) -> LinearLearner:
        return self._noise

    def reach(self, coverage: float) -> float:
        """How far an interval goes to either side, in its row's `spreads`."""
        return math.exp(self._log_multiple(coverage))

    def spreads(self, frozen_rows: Rows, values: Floats, own: Spreads | None) -> Floats:
        _, spreads, log_factors = self._describe(frozen_rows, values, own)
        return np.asarray(spreads * np.exp(log_factors.clip(-_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR)))

    @property
    def always_holds_zero(self) -> bool:
        """Where most labels are 0, an end near it would hold either nearly all of them or nearly none."""
        return bool(self._facts.data[ZERO_SHARE] > 0.5)

    def learn(
        self,
        frozen_rows: Rows,
        values: Floats,
        targets: Floats,
        own: Spreads | None,
        counted: Floats,
        *,
        teaching: bool = True,
    ) -> Floats:
        """Returns 1 for each label that fell within the reported interval."""
        rows, spreads, log_factors = self._describe(frozen_rows, values, own)
        errors, held = np.abs(targets / 2 - values / 2), np.empty(len(values))
        errors[(targets == 0) & self.always_holds_zero] = 0
        self._facts.data[ZEROS] += counted[targets == 0].sum()
        count_errors(
            self._counts.data,
            errors,
            spreads / 2,
            log_factors,
            self._facts.data[REPORTED_MULTIPLE],
            held,
            counted,
        )
        labels = Labels(errors, errors[:0], np.zeros(len(values), np.uint8))
        if teaching:
            self._noise.learn(rows, labels, 0, len(values), np.empty((len(values), 1)))
        return held

    def learn_anew(
        self, frozen_rows: Rows, values: Floats, targets: Floats, ended: Round, usual_error: float
    ) -> None:
        """Between rounds: from these rows alone."""
        arrays = {name: one.copy() for name, one in self._state.arrays().items() if name.startswith("noise.")}
        dense, _ = self._noise.params.blank_output(self._width)
        arrays["noise.dense"][:] = np.pad(dense, ((0, 1), (0, 0)))
        arrays["noise.cells"][:] = *self._noise.params.blank_fields(), 0
        self._state.apply({f"{name}:whole": array for name, array in arrays.items()})
        # The first pass teaches the learner of errors, and the second counts them by what it says.
        for _ in range(2):
            self.end_round(ended._replace(rows=0), usual_error)
            self._counts.data[:] = 0
            self.learn(frozen_rows, values, targets, None, np.ones(len(targets)))
        self._facts.data[[REPORTED_MULTIPLE, ZEROS]] = self._log_multiple(REPORTED_COVERAGE), 0

    def take_over(self, errors: Floats, usual_error: float) -> None:
        """Counts errors that were made before there was a learner of errors."""
        self._facts.data[USUAL_ERROR], zeros = max(usual_error, 1e-290), np.zeros(len(errors))
        count_errors(
            self._counts.data,
            np.abs(errors),
            zeros + self._facts.data[USUAL_ERROR],
            zeros,
            0.0,
            zeros.copy(),
            zeros + 1,
        )
        self._facts.data[REPORTED_MULTIPLE] = self._log_multiple(REPORTED_COVERAGE)

    def set_effects(self, effects: Floats) -> None:
        self._effects.data[:] = np.nan_to_num(effects)

    def end_round(self, ended: Round, usual_error: float) -> None:
        self._noise.end_round(ended)
        facts, kept = self._facts.data, math.exp(-ended.rows / min(_COUNTED_SAMPLES, ended.age / 2 + 20))
        self._counts.data *= kept
        facts[ZERO_SHARE:] = (
            kept * facts[ZERO_SHARE] + (1 - kept) * min(facts[ZEROS] / max(ended.rows, 1), 1),
            0,
        )
        rounding = 1e-12 * min(np.abs(self._bounds.ranges.data[FROZEN_LOW:, -1]).max(), LARGEST_ERROR)
        usual_error = max(usual_error, rounding, 1e-290)
        facts[:ZERO_SHARE] = (
            usual_error,
            len(self._features.vocabulary),
            self._log_multiple(REPORTED_COVERAGE),
        )

    def renumber(self, new_numbers: Indices) -> None:
        self._facts.data[FEATURES] = np.count_nonzero(new_numbers[: int(self._facts.data[FEATURES])] >= 0)

    def check(self) -> None:
        facts = self._facts.used
        sizes = (self._effects.size, len(facts), self._counts.size)
        require(sizes == (len(self._features.inputs), ZEROS + 1, _BINS), "the size of the intervals")
        require(1e-300 < facts[USUAL_ERROR] <= 1e150 and 0 <= facts[FEATURES] < 2**31, "the usual error")
        require(within(facts[ZERO_SHARE:], 0, 2**31), "the count of zeros")
        require(within(self._counts.used, 0, 1e15) and np.all(self._effects.used >= 0), "a count of errors")

    def _describe(
        self, frozen_rows: Rows, values: Floats, own: Spreads | None
    ) -> tuple[Rows, Floats, Floats]:
        vocabulary, (raw, numbers, sparse) = self._features.vocabulary, frozen_rows
        known = Known(
            self._bounds.ranges.data, self._effects.data, self._facts.data,
            vocabulary.sources, vocabulary.input_by_source, vocabulary.input_sources,
        )  # fmt: skip
        inputs, spreads = np.empty((len(raw), self._width)), np.empty(len(raw))
        describe_rows(known, raw, numbers, sparse, values, inputs, spreads)
        if own:
            inputs[own.blind, -1], widening = (
                0,
                np.where(own.blind, 1, spreads / self._facts.data[USUAL_ERROR]),
            )
            spreads = np.where(own.usual > 0, own.usual * widening, spreads)
        if own and self._timed:
            inputs[:, -_OWN_INPUTS - 1] = 2 * np.log(np.nan_to_num(own.volatility, nan=1).clip(0.05, 100))
        rows, log_factors = Rows(raw, inputs, sparse), np.zeros((len(raw), 1))
        self._noise.add_frozen_scores(rows, log_factors)
        return rows, spreads, log_factors.reshape(-1)

    def _log_multiple(self, coverage: float) -> float:
        """Counts the next error as beyond all others, and takes the tail past the largest to be heavy."""
        below = np.concatenate([[0], np.cumsum(self._counts.data)])
        total, edges = below[-1], _LOWEST + np.arange(_BINS + 1) / _BINS_A_UNIT
        beyond = (1 - coverage) * (total + 1)
        if beyond >= 1:
            return float(np.interp(total + 1 - beyond, below + 1e-9 * np.arange(_BINS + 1), edges))
        largest = max(edges[below.searchsorted(total * (1 - 1e-9))], 0.0)
        return float(largest - math.log(beyond) / math.sqrt(1 + min(total, 15)))
