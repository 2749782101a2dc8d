"""The kernels that teach the regressions of `horizons.py`.

Each sample is forecast from several earlier origins, and teaches the regression for each one's distance.
"""

import math
from typing import NamedTuple

from tricklefit.core.jit.compiled import InputMatrix, InputVector, Kernel, Matrix, Vector, inline
from tricklefit.core.magnitude import clipped
from tricklefit.core.odds import curvature, sigmoid
from tricklefit.core.panel import history, horizons, lags
from tricklefit.core.panel.history import LABEL, LARGEST, TIME, Histories, count_until, stretch_of
from tricklefit.core.panel.horizons import (
    CHANGE,
    COEFFICIENTS,
    COUNT,
    ERROR,
    FITS,
    HELD,
    INTERVALS,
    KEYS,
    MODEL,
    NAIVE_ERROR,
    NEGATIVE,
    OCTAVES,
    PERIOD,
    REACH,
    SAMPLES,
    UPDATES,
    Asked,
    Forecast,
    Horizons,
)
from tricklefit.core.panel.keys import NO_KEY
from tricklefit.core.panel.lags import INPUTS, Rhythm
from tricklefit.core.state import mark
from tricklefit.core.tasks import MULTICLASS, REGRESSION

_ORIGINS = 12
FITS_A_SAMPLE = 2 * _ORIGINS
# Until so many samples, each teaches every distance. After that it teaches one in three, to save time.
_YOUTH, _TURNS = 20_000, 3
# The variance of a new coefficient. A faster drift would follow labels that lie beyond the origin.
_PRIOR, _CLASS_PRIOR, _DRIFT = 0.15, 4.0, 3e-6
_ERROR_SAMPLES, _SCORED_SAMPLES = 400.0, 2000.0
_LOST, _LEAST_ERROR = 3.0, 0.01
_FEW_KEYS = 4
_GOLDEN = (math.sqrt(5) - 1) / 2


class Sample(NamedTuple):
    time: float
    label: float
    weight: float
    level: float
    blind: bool
    rhythm: Rhythm
    change: float
    label_range: float
    nearest: int
    """How many rows of its key's history it knew when it was predicted."""
    frozen: int
    """How many of those were known when the round began."""


@inline
def _forget_certainty(fit: Vector, prior: float) -> None:
    for place in range(INPUTS * INPUTS):
        fit[COEFFICIENTS + INPUTS + place] = prior * (place % (INPUTS + 1) == 0)


@inline
def _follow_errors(fit: Vector, error: float, naive: float) -> bool:
    """A regression that has come to do far worse than the latest label starts anew. False if it does."""
    pace = 2 / (fit[UPDATES] + 3)
    for field, size in ((ERROR, abs(error)), (NAIVE_ERROR, abs(naive))):
        usual = fit[field] or 1.0
        fit[field] = min(max(usual + (min(size, 8 * usual) - usual) * pace, 1e-6), 1e12)
    if fit[ERROR] < _LOST * fit[NAIVE_ERROR]:
        return True
    for item in range(INPUTS):
        fit[COEFFICIENTS + item] = 0.0
    _forget_certainty(fit, _PRIOR)
    fit[UPDATES], fit[ERROR] = min(fit[UPDATES], horizons.SETTLING), fit[NAIVE_ERROR]
    return False


@inline
def _own_fit(model: Horizons, made: Forecast) -> int:
    """A new regression starts from the nearest. It is not as certain, since a season that it lacked changes much."""
    where = made.family * OCTAVES + made.octave
    if not model.places[where]:
        near, _ = horizons.nearest_fit(model, made.family, made.octave)
        if near >= 0 and model.facts[FITS] >= model.most_fits:
            return near
        fit = model.fits[int(model.facts[FITS])]
        for item in range(COEFFICIENTS + INPUTS):
            fit[item] = model.fits[near, item] if near >= 0 else 0.0
        _forget_certainty(fit, _PRIOR if model.task == REGRESSION else _CLASS_PRIOR)
        fit[UPDATES], fit[ERROR] = min(fit[UPDATES], horizons.SETTLING), made.spread / made.unit
        model.facts[FITS] += 1
        model.places[where] = int(model.facts[FITS])
    return int(model.places[where]) - 1


@inline
def _step(
    fit: Vector, inputs: Vector, error: float, precision: float, prior: float, drift: float, gains: Vector
) -> None:
    """One step of a Kalman filter whose coefficients drift slowly."""
    covariance, variance = fit[COEFFICIENTS + INPUTS :], 0.0
    for first in range(INPUTS):
        gains[first] = 0.0
    for first in range(INPUTS):
        own, value = covariance[first * INPUTS :], inputs[first]
        for second in range(INPUTS):
            gains[second] += own[second] * value
    for first in range(INPUTS):
        variance += gains[first] * inputs[first]
    share = 1 / (1 / precision + variance * 1.0001)
    if not 0 <= variance < 1e30:
        return
    # No one sample moves a coefficient by more than a few of its standard deviations.
    error = clipped(error, 4 / math.sqrt(share))
    for first in range(INPUTS):
        fit[COEFFICIENTS + first] = clipped(fit[COEFFICIENTS + first] + share * gains[first] * error, 100.0)
        own, gain = covariance[first * INPUTS :], gains[first]
        for second in range(INPUTS):
            own[second] -= share * (gain * gains[second])
        own[first] += drift * max(prior - own[first], 0.0)


@inline
def _teach(model: Horizons, made: Forecast, outputs: int, label: float, weight: float) -> None:
    place = _own_fit(model, made)
    fit, gains = model.fits[place], model.scratch[-1]
    mark(model.marks, place)
    # Many keys bring many samples of one moment, and a regression must not come to fit that moment alone.
    crowd = max(model.facts[KEYS] / _FEW_KEYS, 1.0)
    fit[UPDATES], drift = min(fit[UPDATES] + 1, 2 * _ERROR_SAMPLES * crowd), _DRIFT / crowd
    if model.task == REGRESSION:
        inputs = model.scratch[0]
        error = (label - inputs[INPUTS]) / made.unit
        if not _follow_errors(fit, error, (label - made.latest) / made.unit):
            return
        usual = max(fit[ERROR], _LEAST_ERROR)
        for item in range(INPUTS):
            inputs[item] /= made.unit * usual
        # An error counts in full only up to the usual one, which makes the forecast nearly a median.
        _step(fit, inputs, error / usual, weight * min(usual / abs(error), 1.0), _PRIOR, drift, gains)
        return
    for output in range(outputs):
        inputs, true = model.scratch[output], label == (output if model.task == MULTICLASS else 1)
        chance = sigmoid(inputs[INPUTS])
        information = curvature(chance, true)
        if abs(true - chance) > 1e-4:
            _step(
                fit, inputs, (true - chance) / information, weight * information, _CLASS_PRIOR, drift, gains
            )


@inline
def _count_losses(model: Horizons, made: Forecast, outputs: int, label: float, last: float) -> None:
    own, chosen = model.losses[made.octave], model.scratch[0, INPUTS]
    if model.task == REGRESSION:
        chosen = chosen if model.facts[NEGATIVE] else max(chosen, 0.0)
    elif model.task == MULTICLASS:
        chosen = 0.0
        for output in range(outputs):
            chosen = output if model.scratch[output, INPUTS] > model.scratch[int(chosen), INPUTS] else chosen
    else:
        chosen, last = 1.0 * (chosen >= 0), 1.0 * (last > 0.5)
    own[COUNT] += 1
    for place, guess in enumerate((chosen, last, made.short_label, made.long_label)):
        loss = abs(label - guess) if model.task == REGRESSION else 1.0 * (label != guess)
        own[MODEL + place] += (loss - own[MODEL + place]) * 2 / (min(own[COUNT], _SCORED_SAMPLES) + 1)


@inline
def _origin(rows: Matrix, sample: Sample, turn: int, count: float) -> int:
    """How many rows the forecast of this turn knows. The distances double, or grow faster in a long history."""
    nearest = sample.time - rows[sample.nearest - 1, TIME]
    stride = max(math.log2((sample.time - rows[0, TIME]) / nearest) / (_ORIGINS - 1), 1.0)
    # Evenly spread, and the same however the samples were batched.
    distance = nearest * 2 ** (stride * (turn - count * _GOLDEN % 1))
    return count_until(rows[: sample.nearest], sample.time - distance)


@inline
def _learn_sample(
    model: Horizons,
    rows: Matrix,
    sample: Sample,
    shared: InputVector,
    next_scores: Vector,
    ahead_scores: Vector,
    out: Matrix,
    row: int,
) -> None:
    """Turn -1 only scores, from the start of the round. Turn 0 is from the last label."""
    count, known, taught, outputs = model.facts[SAMPLES], 0, 0, len(shared)
    for turn in range(-1, _ORIGINS):
        if turn > 0 and count > _YOUTH and (turn + int(count * 7 * _GOLDEN)) % _TURNS:
            continue
        before, known = known, _origin(rows, sample, turn, count) if turn > 0 else sample.nearest
        if turn < 0:
            known = sample.frozen * (sample.frozen < sample.nearest)
        if known == 0 or (turn > 0 and known == before):
            continue
        # A row with other inputs also teaches how to do without them.
        for blind in range(sample.blind, 1 + (sample.blind or (turn >= 0 and model.has_inputs))):
            made = horizons.forecast(
                model,
                rows[:known],
                sample.rhythm,
                sample.change,
                sample.time,
                shared,
                sample.level,
                blind > 0,
            )
            if blind == sample.blind and turn == 0:
                horizons.write_spread(made, out, row)
            if blind == sample.blind and made.settled:
                if known == sample.frozen and turn <= 0:
                    horizons.write_scores(model, ahead_scores)
                if turn == 0:
                    horizons.write_scores(model, next_scores)
                if turn >= 0:
                    _count_losses(model, made, outputs, sample.label, rows[known - 1, LABEL])
                    taught += 1
                    # One of the forecasts, each as likely, is for the intervals.
                    if (count + taught * math.pi) * math.sqrt(2 + taught) % 1 * taught < 1:
                        horizons.write_spread(made, out, row)
                        out[horizons.VALUE, row], out[horizons.OCTAVE, row] = (
                            model.scratch[0, INPUTS],
                            made.octave,
                        )
            # Shared scores that swing more than the key's labels ever have would teach all keys to ignore them.
            if turn >= 0 and lags.score_swing(model.scratch[0]) <= 2 * sample.label_range:
                # Forecasts over one long distance share most of their error, so each tells less.
                overlap = math.sqrt(max((sample.time - rows[known - 1, TIME]) / sample.rhythm.step, 1.0))
                _teach(model, made, outputs, sample.label, sample.weight / overlap)


@inline
def _remember(
    model: Horizons, histories: Histories, key: int, sample: Sample, score: float, added: float
) -> None:
    """`added` is the size of what the history added to the shared `score`."""
    facts, own, (_, short, long) = model.facts, histories.table[key], sample.rhythm
    base = clipped(score, LARGEST if model.task == REGRESSION else horizons.LARGEST_ODDS) - sample.level
    span = max(lags.LONG_CYCLES * long, lags.SHORT_CYCLES * short)
    entry = sample.time, sample.label, clipped(base, LARGEST)
    history.remember(histories, key, entry, span, short / 12, model.task != MULTICLASS)
    if own[history.CHANGES]:
        pace = 1 / min(facts[SAMPLES] / 4 + 1, _SCORED_SAMPLES)
        facts[CHANGE] = (facts[CHANGE] or own[history.CHANGE]) ** (1 - pace) * own[history.CHANGE] ** pace
        facts[REACH] += ((added if added < LARGEST else 0.0) - facts[REACH]) * pace


@Kernel
def learn_rows(
    model: Horizons,
    histories: Histories,
    asked: Asked,
    first_row: int,
    this_round: int,
    outputs: int,
    shared: InputMatrix,
    targets: InputVector,
    weights: InputVector,
    next_scores: Matrix,
    ahead_scores: Matrix,
    out: Matrix,
) -> int:
    """The scores come filled with the shared ones, and `out` with what each row knew when it was predicted.

    Writes the forecast from the last label, from the start of the round, and from a random origin for the intervals.
    Returns the row that needs more room, if any.
    """
    facts, regression = model.facts, model.task == REGRESSION
    for row in range(first_row, len(targets)):
        history_full = histories.sizes[history.TAKEN] + history.MOST_ROWS > len(histories.rows)
        if history_full or facts[FITS] + FITS_A_SAMPLE > len(model.fits):
            return row
        key, time = asked.keys[row], asked.times[row]
        label = clipped(targets[row], LARGEST) if regression else max(targets[row], 0.0)
        if key != NO_KEY and time == time:
            own = histories.table[key]
            rows = histories.rows[stretch_of(own)]
            mark(histories.marks, key)
            if own[history.ROUND] != this_round:
                own[history.ROUND] = this_round
                own[history.FROZEN_TIME] = rows[-1, TIME] if len(rows) else -LARGEST
            nearest = count_until(rows, min(horizons.just_before(time), out[horizons.KNOWN_UNTIL, row]))
            level, blind = asked.levels[row], asked.blind[row] != 0
            if out[horizons.KNOWN_UNTIL, row] == math.inf:
                then = horizons.level_then(model, rows, nearest, shared[row, 0], level, blind)
                level, nearest = (then, nearest) if then == then else (level, 0)
            sample = Sample(
                time, label, weights[row], level, blind,
                lags.rhythm_of(rows, model.clock, facts[PERIOD]), horizons.usual_change(model, own),
                own[history.HIGH] - own[history.LOW] if regression else math.inf,
                nearest, min(count_until(rows, own[history.FROZEN_TIME]), nearest),
            )  # fmt: skip
            facts[SAMPLES], facts[KEYS] = facts[SAMPLES] + 1, max(facts[KEYS], key + 1)
            if nearest and horizons.is_constant(model, own):
                next_scores[row, 0] = ahead_scores[row, 0] = out[horizons.VALUE, row] = rows[-1, LABEL]
            # Until a label has differed from the one before, nothing says how large an error is.
            elif nearest and (facts[CHANGE] or not regression):
                scores = next_scores[row, :outputs], ahead_scores[row, :outputs]
                _learn_sample(model, rows, sample, shared[row, :outputs], scores[0], scores[1], out, row)
            output = int(label) if model.task == MULTICLASS else 0
            _remember(
                model,
                histories,
                key,
                sample,
                shared[row, 0],
                abs(next_scores[row, output] - shared[row, output]),
            )
        if regression and not facts[NEGATIVE]:
            next_scores[row, 0] = max(next_scores[row, 0], 0.0)
            ahead_scores[row, 0] = max(ahead_scores[row, 0], 0.0)
            out[horizons.VALUE, row], facts[NEGATIVE] = max(out[horizons.VALUE, row], 0.0), label < 0
    return len(targets)


@Kernel
def count_held(losses: Matrix, octaves: InputVector, held: InputVector) -> None:
    for row in range(len(octaves)):
        if octaves[row] >= 0:
            own = losses[int(octaves[row])]
            own[INTERVALS] += 1
            own[HELD] += (held[row] - own[HELD]) * 2 / (min(own[INTERVALS], _SCORED_SAMPLES) + 1)
