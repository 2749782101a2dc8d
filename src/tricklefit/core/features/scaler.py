"""Online standardisation of number features.

The centre and scale in use stand still until the running statistics have left them well behind. Then they
jump, and the learners are rebased, so a steady stream sees a fixed transformation. Statistics are reviewed at
the end of each block of samples, which no batch boundary can move.
"""

import math

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.jit.compiled import Counts, InputMatrix, InputVector, Kernel, Matrix, Vector, inline
from tricklefit.core.state import State, require, within

# The rows of `stats`: the centre and scale in use; running statistics, in standard units; and those of the block
# of samples that is being gathered. QUIET counts the samples for which a feature has hardly varied.
CENTRE, INVERSE_SCALE, WEIGHT, MEAN, VARIANCE, QUIET, COUNT, SUM, SQUARES, FAR, LOWEST, HIGHEST = range(12)
SAMPLES, BLOCK_LEFT = range(2)
RATIO, SHIFT = range(2)

FAR_OUT = 20.0
"""Values count in the statistics as at most this many scales from the centre, and rows beyond weigh less."""
_LARGEST = 1e50
_ODDEST = 10.0
_SMALLEST_SCALE, _LARGEST_SCALE = 1e-300, 1e307
_LONGEST_BLOCK = 64
_QUIET_SPAN, _QUIET_SAMPLES = 0.2, 512
# While young, every review is a jump: on wide rows, many centres that are a little off add up.
_YOUNG, _HORIZON = 256.0, 4096.0
_TOLERATED_SHIFT, _TOLERATED_RATIO, _GENTLE_RATIO = 0.5, 1.4, 100.0


@inline
def _standardise(stats: Matrix, numbers: InputVector, out: Vector) -> None:
    centres, inverses = stats[CENTRE], stats[INVERSE_SCALE]
    for feature in range(len(numbers)):
        # Halved first, so that the difference cannot overflow.
        z = (0.5 * numbers[feature] - 0.5 * centres[feature]) * (2 * inverses[feature])
        out[feature] = min(max(z, -_LARGEST), _LARGEST) if z == z else 0.0


@Kernel
def standardise_rows(stats: Matrix, numbers: InputMatrix, out: Matrix) -> None:
    for row in range(len(numbers)):
        _standardise(stats, numbers[row], out[row])


@inline
def _set_first_scales(stats: Matrix, numbers: InputVector) -> bool:
    """A feature's first value is its centre, and the first that differs sets its scale.

    Says whether any still has no scale. Such a feature's weight has seen only zeros, so the learners need no rebasing.
    """
    unscaled = False
    for feature in range(len(numbers)):
        value = numbers[feature]
        if stats[INVERSE_SCALE, feature] == 0 and value == value:
            if stats[WEIGHT, feature] == 0:
                stats[CENTRE, feature], stats[WEIGHT, feature] = value, 1.0
            elif value != stats[CENTRE, feature]:
                stats[INVERSE_SCALE, feature] = _inverse(abs(value - stats[CENTRE, feature]))
                stats[VARIANCE, feature] = 0.5
        unscaled |= stats[INVERSE_SCALE, feature] == 0
    return unscaled


@inline
def _inverse(scale: float) -> float:
    return 1 / min(max(scale, _SMALLEST_SCALE), _LARGEST_SCALE)


@inline
def _observe(stats: Matrix, numbers: InputVector, standard: Vector) -> float:
    """Adds a row to the open block, and returns its largest standard value."""
    farthest = 0.0
    for feature in range(len(numbers)):
        value, z = numbers[feature], standard[feature]
        if value == value:
            near = min(max(z, -FAR_OUT), FAR_OUT)
            first = stats[COUNT, feature] == 0
            stats[COUNT, feature] += 1
            stats[SUM, feature] += near
            stats[SQUARES, feature] += near * near
            stats[FAR, feature] += near != z
            stats[LOWEST, feature] = value if first else min(stats[LOWEST, feature], value)
            stats[HIGHEST, feature] = value if first else max(stats[HIGHEST, feature], value)
            farthest = max(farthest, abs(z))
    return farthest


@inline
def _move(stats: Matrix, feature: int, centre: float, scale: float, change: Matrix) -> None:
    old, new = stats[INVERSE_SCALE, feature], _inverse(scale)
    change[RATIO, feature] = old / new
    change[SHIFT, feature] = (0.5 * centre - 0.5 * stats[CENTRE, feature]) * (2 * old)
    stats[CENTRE, feature], stats[INVERSE_SCALE, feature] = centre, new
    stats[MEAN, feature], stats[VARIANCE, feature] = 0.0, 1.0


@inline
def _review(stats: Matrix, feature: int, change: Matrix) -> bool:
    """Folds a block into a feature's statistics, and says whether its centre and scale moved."""
    count, lowest, highest = stats[COUNT, feature], stats[LOWEST, feature], stats[HIGHEST, feature]
    inverse, weight = stats[INVERSE_SCALE, feature], stats[WEIGHT, feature]
    middle, half_range = 0.5 * lowest + 0.5 * highest, 0.5 * highest - 0.5 * lowest
    centre, span = stats[CENTRE, feature], half_range * inverse
    if span:
        stats[QUIET, feature] = stats[QUIET, feature] + count if span < _QUIET_SPAN else 0.0
    if 2 * stats[FAR, feature] > count:
        # A block mostly out of range: take in both the old centre and the new values.
        lowest, highest = min(lowest, centre), max(highest, centre)
        middle, half_range = 0.5 * lowest + 0.5 * highest, 0.5 * highest - 0.5 * lowest
    elif inverse == 0 or (half_range == 0 and (count > 4 or weight > 16)):
        # A constant stretch says nothing about the scale, and must not shrink it.
        return False
    elif count < 6 or (span > min(0.05, 4 / weight) and stats[QUIET, feature] < _QUIET_SAMPLES):
        total = weight + count
        block_mean = stats[SUM, feature] / count
        gap = block_mean - stats[MEAN, feature]
        squares = stats[VARIANCE, feature] * weight + max(
            stats[SQUARES, feature] - count * block_mean**2, 0.0
        )
        mean = stats[MEAN, feature] = stats[MEAN, feature] + gap * count / total
        variance = stats[VARIANCE, feature] = (squares + gap * gap * weight * count / total) / total
        stats[WEIGHT, feature] = min(total, _HORIZON)
        deviation = math.sqrt(variance)
        near = abs(mean) < _TOLERATED_SHIFT and 1 / _TOLERATED_RATIO < deviation < _TOLERATED_RATIO
        if near and weight > _YOUNG:
            return False
        _move(stats, feature, min(max(centre + mean / inverse, -1e308), 1e308), deviation / inverse, change)
        return True
    # Left are a block out of range, and values that vary far less than the scale, which outliers must have
    # inflated. Either way the old statistics mislead, so the block's own range replaces them.
    _move(stats, feature, middle, half_range, change)
    stats[WEIGHT, feature], stats[QUIET, feature] = 2.0, 0.0
    return True


@Kernel
def learn_rows(
    stats: Matrix,
    clock: Counts,
    numbers: InputMatrix,
    first: int,
    out: Matrix,
    weights: Vector,
    exact: bool,
    scaled: int,
    change: Matrix,
) -> tuple[int, bool]:
    """Standardises rows up to the next jump. Returns the row after them, and whether `change` is one."""
    unscaled = True
    for row in range(first, len(numbers)):
        if unscaled:
            unscaled = _set_first_scales(stats, numbers[row])
        _standardise(stats, numbers[row], out[row])
        farthest = _observe(stats, numbers[row, :scaled], out[row])
        if farthest > FAR_OUT:
            weights[row] *= (FAR_OUT / farthest) ** 2
        clock[SAMPLES] += 1
        clock[BLOCK_LEFT] -= 1
        if clock[BLOCK_LEFT] <= 0:
            clock[BLOCK_LEFT] = min(clock[SAMPLES] // 4, _LONGEST_BLOCK)
            moved = False
            for feature in range(numbers.shape[1]):
                change[RATIO, feature], change[SHIFT, feature] = 1.0, 0.0
                if stats[COUNT, feature]:
                    young = stats[WEIGHT, feature] <= _YOUNG
                    jumped = _review(stats, feature, change)
                    if young and not exact and 1 / _GENTLE_RATIO < change[RATIO, feature] < _GENTLE_RATIO:
                        change[RATIO, feature], change[SHIFT, feature], jumped = 1.0, 0.0, False
                    moved |= jumped
                for field in range(COUNT, HIGHEST + 1):
                    stats[field, feature] = 0.0
            if moved:
                return row + 1, True
    return len(numbers), False


class Scaler:
    def __init__(self, state: State, width: int, scaled: int, *, exact: bool, freezes: bool) -> None:
        """Unless `exact`, learners are not told of a young feature's jumps. A classifier needs only rough
        weights at first, and does better in the corrected units than tied to the first few samples.

        Only the first features are `scaled`. The others lie between -1 and 1, and are left as they are: a few
        weeks of a yearly wave, blown up to unit size, would be followed far off in the weeks after.
        """
        self._exact, self._scaled, stats = exact, scaled, np.zeros((HIGHEST + 1, width))
        stats[INVERSE_SCALE, scaled:] = 1
        self._stats = state.add("scaler.stats", stats)
        self._clock = state.add("scaler.clock", np.zeros(2, np.int64))
        self._frozen = state.add("scaler.frozen", np.zeros((INVERSE_SCALE + 1, width))) if freezes else None

    @property
    def centres(self) -> Floats:
        centres: Floats = self._stats.data[CENTRE]
        return centres

    @property
    def inverse_scales(self) -> Floats:
        """0 for a feature that has not moved yet."""
        inverses: Floats = self._stats.data[INVERSE_SCALE]
        return inverses

    def transform(self, numbers: Floats) -> Floats:
        out = np.empty(numbers.shape)
        standardise_rows(self._stats.data, numbers, out)
        return out

    def transform_as_frozen(self, numbers: Floats) -> Floats:
        assert self._frozen is not None
        out = np.empty(numbers.shape)
        standardise_rows(self._frozen.data, numbers, out)
        return out

    def oddness(self, numbers: Floats, columns: list[int]) -> Floats:
        """For each row: how many frozen standard deviations the farthest of these columns is from its centre."""
        assert self._frozen is not None
        centres, inverses = self._frozen.data[:, columns]
        with np.errstate(all="ignore"):
            # The first move of a feature is as odd as can be.
            distances = np.abs(numbers[:, columns] - centres) * np.where(inverses > 0, inverses, np.inf)
        return np.asarray(np.fmax.reduce(distances, axis=1, initial=0.0).clip(max=_ODDEST))

    def freeze(self) -> None:
        assert self._frozen is not None
        self._frozen.data[:] = self._stats.data[: INVERSE_SCALE + 1]

    def learn(self, numbers: Floats, first: int, out: Floats, weights: Floats) -> tuple[int, Floats | None]:
        """Returns the row reached, and the ratios and shifts of the jump that follows it, if one does."""
        change = np.empty((2, numbers.shape[1]))
        stats, clock = self._stats.data, self._clock.data
        end, moved = learn_rows(stats, clock, numbers, first, out, weights, self._exact, self._scaled, change)
        return end, change if moved else None

    def check(self) -> None:
        require((self._stats.size, self._clock.size) == (HIGHEST + 1, 2), "the size of the scaler")
        if self._frozen:
            sound = self._frozen.size == 2 and within(
                self._frozen.data[INVERSE_SCALE], 0, 2 / _SMALLEST_SCALE
            )
            require(sound, "a frozen scale")
        require(within(self._clock.used, 0, 2**62), "the scaler's clock")
        require(within(self._stats.data[INVERSE_SCALE], 0, 2 / _SMALLEST_SCALE), "a scale")
        require(within(self._stats.data[[WEIGHT, VARIANCE, COUNT, SQUARES]], 0, 1e9), "a scaler's statistic")
        require(within(self._stats.data[[MEAN, SUM]], -1e4, 1e4), "a scaler's mean")
