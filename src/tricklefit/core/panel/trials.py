"""The kernels of `units.py`: whether a key's labels have stepped into another unit, and into which.

A label far from its guess opens a trial, which fits a line from the guesses to the labels since. The trial ends as soon
as the old unit explains a label better, so a spike or an outage changes nothing for long.
"""

import math
from typing import NamedTuple

from tricklefit.core.features.calendar import DAY
from tricklefit.core.jit.compiled import Bytes, Indices, InputVector, Kernel, Matrix, Vector, inline
from tricklefit.core.magnitude import clipped
from tricklefit.core.panel.history import LARGEST
from tricklefit.core.panel.keys import NO_KEY
from tricklefit.core.state import mark

# A key's row, in the model's unit. GAP is how far its latest labels lay above their guesses, and ERROR the usual miss
# beyond that, over so many SAMPLES. LOW and HIGH are its range. ODDNESS is how far its inputs usually lie from all
# keys' mean. PLACE is its row of `units` plus one, or 0 for none.
GAP, ERROR, SAMPLES, LOW, HIGH, ODDNESS, PLACE = range(7)
# A row of `units`: label = FACTOR · label in the model's unit + OFFSET. Then what was served when its last ROUND began.
# RETURNED is 1 once the key has come back from a lasting step, as a machine does that is switched off and on.
FACTOR, OFFSET, FROZEN_FACTOR, FROZEN_OFFSET, ROUND, RETURNED = range(6)
# Then the open trial: its count of ROWS, the time of the first, its log-likelihood beside no change, and the farthest
# that its mean label has lain BEYOND the range. Last, the means of its guesses and labels, and their sums about those.
ROWS, SINCE, EVIDENCE, BEYOND = range(RETURNED + 1, RETURNED + 5)
GUESS, LABEL, GUESS_SQUARES, PRODUCTS, LABEL_SQUARES = range(BEYOND + 1, BEYOND + 6)
# `facts` starts with the FACTOR and OFFSET of a new key. TAKEN counts the rows of `units` in use, and NEGATIVE is 1
# once a label has been sent that was.
TAKEN, NEGATIVE = 2, 3
# What is written for each row: the factor and offset before it and when the round began, and its converted label.
TAUGHT = 4

WIDEST_FACTOR = 1e15
# Smaller factors are left to the learners that follow drift.
_LEAST_FACTOR = 1.4
# In usual errors: a miss that opens a trial, and one that shows that a trial's own line has failed.
_FAR_OFF, _LOST = 4.0, 20.0
# In ranges of the key's labels: so far off, one or two labels are no part of it.
_GLITCH = 30.0
# In standard deviations: an input that is so far out, and twice as far as is usual for its key, is a rare one.
_RARE = 3.0
_GAP_SAMPLES, _ERROR_SAMPLES = 4, 16
# With fewer samples, neither a key's range nor its usual error is known well.
_YOUNG = 32
# A trial is served from its third label, and becomes the key's unit after the second count.
_SERVED_FROM, _SETTLED_FROM = 3, 48
# A fall to values that the key has had before must outlast a long weekend, and so many labels.
_LONGEST_LULL, _LULL_ROWS = 3 * DAY, 8
# In nats. Evidence is capped, so that a return to the old unit shows at once.
_CONVINCING, _MOST_EVIDENCE = 2.0, 6.0
# In nats: how much less likely than a plain factor a plain step is taken to be, and a factor with an offset.
_STEP_COST, _LINE_COST = 1.5, 5.0


class Watch(NamedTuple):
    keys: Matrix
    key_marks: Bytes
    units: Matrix
    unit_marks: Bytes
    facts: Vector
    clock: bool
    this_round: int


@inline
def _misfit(trial: Vector, slope: float, error: float) -> float:
    """The negative log-likelihood of a line through the trial's means, with heavy tails."""
    if not 1 / WIDEST_FACTOR < slope < WIDEST_FACTOR:
        return math.inf
    squares = trial[LABEL_SQUARES] / slope**2 - 2 * trial[PRODUCTS] / slope + trial[GUESS_SQUARES]
    free: float = trial[ROWS] - 1
    return free * math.log(slope) + (free + 3) / 2 * math.log1p(max(squares, 0.0) / error / error / 4)


@inline
def _slope(trial: Vector, error: float) -> float:
    by_size: float = trial[LABEL] / trial[GUESS]
    by_spread = math.sqrt(trial[LABEL_SQUARES] / trial[GUESS_SQUARES])
    factor, step = _misfit(trial, by_size, error), _misfit(trial, 1.0, error) + _STEP_COST
    if _misfit(trial, by_spread, error) + _LINE_COST < min(factor, step):
        return by_spread
    return by_size if factor < step else 1.0


@inline
def _is_large(factor: float) -> bool:
    return not 1 / _LEAST_FACTOR < factor < _LEAST_FACTOR


@inline
def _is_unheard_of(own: Vector, trial: Vector, slope: float) -> bool:
    """Whether the trial's labels have left the key's range, by a large factor or by a step wider than that range."""
    wide = abs(trial[LABEL] - trial[GUESS]) > own[HIGH] - own[LOW]
    return bool(trial[BEYOND] > 0 and (wide or _is_large(slope)))


@inline
def _with_trial(trial: Vector, slope: float) -> tuple[float, float]:
    factor = trial[FACTOR] * slope
    if not 1 / WIDEST_FACTOR < factor < WIDEST_FACTOR:
        return trial[FACTOR], trial[OFFSET]
    return factor, clipped(trial[OFFSET] + trial[FACTOR] * (trial[LABEL] - slope * trial[GUESS]), LARGEST)


@inline
def _unit(own: Vector, trial: Vector, fewest_rows: int) -> tuple[float, float]:
    """The key's factor and offset, with those of its trial if that has so many rows and convinces."""
    if trial[ROWS] >= fewest_rows and trial[EVIDENCE] >= _CONVINCING:
        slope = _slope(trial, own[ERROR])
        if _is_unheard_of(own, trial, slope):
            return _with_trial(trial, slope)
    return trial[FACTOR], trial[OFFSET]


@inline
def _served_unit(watch: Watch, key: int) -> tuple[float, float]:
    if key == NO_KEY or watch.keys[key, SAMPLES] == 0:
        return watch.facts[FACTOR], watch.facts[OFFSET]
    place = int(watch.keys[key, PLACE])
    return _unit(watch.keys[key], watch.units[place - 1], _SERVED_FROM) if place else (1.0, 0.0)


@Kernel
def find_units(watch: Watch, keys: Indices, out: Matrix) -> None:
    for row in range(len(keys)):
        out[FACTOR, row], out[OFFSET, row] = _served_unit(watch, keys[row])


@inline
def _claim(watch: Watch, key: int) -> int:
    """The key's row of `units`, which is about to change."""
    own, served = watch.keys[key], _served_unit(watch, key)
    if not own[PLACE]:
        watch.facts[TAKEN] = own[PLACE] = watch.facts[TAKEN] + 1
        watch.units[int(own[PLACE]) - 1, FACTOR], watch.units[int(own[PLACE]) - 1, OFFSET] = served
    place = int(own[PLACE]) - 1
    mark(watch.unit_marks, place)
    if watch.units[place, ROUND] != watch.this_round:
        watch.units[place, FROZEN_FACTOR], watch.units[place, FROZEN_OFFSET] = served
        watch.units[place, ROUND] = watch.this_round
    return place


@inline
def _in_model_unit(label: float, factor: float, offset: float) -> float:
    return label if factor == 1 and offset == 0 else clipped((label - offset) / factor, LARGEST)


@inline
def _widen(own: Vector, label: float) -> None:
    own[LOW], own[HIGH] = min(own[LOW], label), max(own[HIGH], label)


@inline
def _beyond(own: Vector, label: float) -> float:
    return float(max(own[LOW] - label, label - own[HIGH], 0.0))


@inline
def _admit(own: Vector, level: float) -> None:
    """What has come and gone may come again, a little higher or lower. It is then learned like any other label."""
    margin = min(max(abs(level) / 4, own[ERROR]), _beyond(own, level))
    for end in (level - margin, level + margin):
        _widen(own, clipped(end, LARGEST))


@inline
def _add_to_trial(trial: Vector, guess: float, label: float, time: float) -> None:
    if not trial[ROWS]:
        for field in range(ROWS, len(trial)):
            trial[field] = 0.0
        trial[SINCE], trial[EVIDENCE] = time, _CONVINCING
    trial[ROWS] += 1
    from_guess, from_label = guess - trial[GUESS], label - trial[LABEL]
    trial[GUESS] += from_guess / trial[ROWS]
    trial[LABEL] += from_label / trial[ROWS]
    trial[GUESS_SQUARES] += from_guess * (guess - trial[GUESS])
    trial[PRODUCTS] += from_guess * (label - trial[LABEL])
    trial[LABEL_SQUARES] += from_label * (label - trial[LABEL])


@inline
def _miss(trial: Vector, slope: float, guess: float, label: float) -> float:
    miss: float = (label - trial[LABEL]) / slope - (guess - trial[GUESS])
    return abs(miss)


@inline
def _weigh(own: Vector, trial: Vector, guess: float, label: float, miss: float) -> None:
    """Ends the trial if the label speaks against it. `miss` is that of the key's unit, in usual errors."""
    slope, by_size = _slope(trial, own[ERROR]), trial[LABEL] / trial[GUESS]
    # Labels that were all alike may have favoured a plain step by chance.
    if (
        0 < by_size < WIDEST_FACTOR
        and _miss(trial, by_size, guess, label) < _miss(trial, slope, guess, label) / 2
    ):
        slope = by_size
    own_miss = _miss(trial, slope, guess, label) / own[ERROR]
    gain = 2 * (math.log1p(miss) - math.log1p(own_miss)) - math.log(slope)
    trial[EVIDENCE] = min(trial[EVIDENCE] + gain, _MOST_EVIDENCE)
    if min(miss, own_miss) > _LOST:
        # No line explains it, so the key has just become harder to guess.
        own[ERROR], trial[EVIDENCE] = min(own[ERROR] * min(miss, own_miss), LARGEST), 0.0
        _widen(own, label)
    if not trial[EVIDENCE] > 0:
        if trial[ROWS] >= _SERVED_FROM or abs(trial[LABEL] - trial[GUESS]) < _GLITCH * (own[HIGH] - own[LOW]):
            _admit(own, trial[LABEL])
        trial[ROWS] = trial[EVIDENCE] = 0.0


@inline
def _conclude(own: Vector, trial: Vector, lasting: bool) -> None:
    """Ends a trial that has found a unit, or that has found a step which the model can follow by itself."""
    slope = _slope(trial, own[ERROR])
    unheard_of = _is_unheard_of(own, trial, slope)
    falls = slope < 1 / _LEAST_FACTOR and own[LOW] <= trial[GUESS] <= own[HIGH] and not trial[RETURNED]
    factor, offset = _with_trial(trial, slope)
    is_back = own[LOW] <= factor * trial[GUESS] + offset <= own[HIGH] and not _is_large(factor)
    is_back &= trial[FACTOR] != 1 or trial[OFFSET] != 0
    if not (unheard_of or falls):
        own[GAP] = clipped(own[GAP] + trial[LABEL] - trial[GUESS], LARGEST)
    elif is_back:
        # The other unit was only a part of the key's range.
        _admit(own, clipped(trial[FACTOR] * trial[GUESS] + trial[OFFSET], LARGEST))
        trial[FACTOR], trial[OFFSET], trial[RETURNED] = 1.0, 0.0, 1.0
    elif trial[ROWS] >= _SETTLED_FROM if unheard_of else lasting:
        trial[FACTOR], trial[OFFSET] = factor, offset
    else:
        return
    trial[ROWS] = 0.0


@inline
def _follow_error(own: Vector, error: float) -> None:
    own[SAMPLES] = min(own[SAMPLES] + 1, _YOUNG)
    counted = error if own[SAMPLES] < _ERROR_SAMPLES else min(error, _FAR_OFF * own[ERROR])
    least = 1e-9 * min(abs(own[LOW]), abs(own[HIGH])) + 1 / LARGEST
    own[ERROR] = min(
        max(own[ERROR] + (counted - own[ERROR]) / min(own[SAMPLES], _ERROR_SAMPLES), least), LARGEST
    )


@inline
def _is_far_off(own: Vector, expected: float, label: float, miss: float) -> bool:
    reach = (own[HIGH] - own[LOW]) / 2
    if not own[LOW] - reach < expected < own[HIGH] + reach:
        return False  # It is the guess that is off, or the key has had one label only.
    # Among noisy labels, even a fall to nothing is no large miss.
    bar = _FAR_OFF if 3 * abs(label) > abs(expected) else _FAR_OFF / 2
    return bool(miss > bar * max(_YOUNG / own[SAMPLES], 1.0) ** 2)


@inline
def _watch_label(watch: Watch, key: int, guess: float, sent: float, time: float, oddness: float) -> float:
    """Returns the label in the model's unit."""
    own = watch.keys[key]
    if own[SAMPLES] == 0 and (watch.facts[FACTOR] != 1 or watch.facts[OFFSET] != 0):
        _claim(watch, key)
    trial = watch.units[max(int(own[PLACE]) - 1, 0)]
    taught = _in_model_unit(sent, trial[FACTOR], trial[OFFSET]) if own[PLACE] else sent
    label = clipped(taught, LARGEST)
    if own[SAMPLES] == 0:
        own[GAP], own[LOW], own[HIGH] = clipped(label - guess, LARGEST), label, label
        _follow_error(own, abs(label) / 10)
        return taught
    # The guess may have caught up with the gap at the end of a round.
    expected = guess + own[GAP]
    miss = min(abs(label - expected), abs(label - guess)) / own[ERROR]
    if own[PLACE] and trial[ROWS]:
        _weigh(own, watch.units[_claim(watch, key)], expected, label, miss)
    if not ((own[PLACE] and trial[ROWS]) or _is_far_off(own, expected, label, miss)):
        own[GAP] = clipped(own[GAP] + (label - expected) / _GAP_SAMPLES, LARGEST)
        _follow_error(own, abs(label - expected))
        own[ODDNESS] += (oddness - own[ODDNESS]) / own[SAMPLES]
        _widen(own, label)
        return taught
    if not (own[PLACE] and trial[ROWS]) and oddness > max(_RARE, 2 * own[ODDNESS]):
        # A rare input, such as the flag of a promotion, may be the cause. Its effect must reach the learners.
        return taught
    trial = watch.units[_claim(watch, key)]
    _add_to_trial(trial, expected, label, time)
    trial[BEYOND] = max(trial[BEYOND], _beyond(own, trial[LABEL]))
    if trial[ROWS] == 1:
        _follow_error(own, _FAR_OFF * own[ERROR])
    elif trial[ROWS] > _SERVED_FROM:
        long_enough = time - trial[SINCE] > _LONGEST_LULL if watch.clock else trial[ROWS] >= _SETTLED_FROM
        _conclude(own, trial, long_enough and trial[ROWS] >= _LULL_ROWS)
    factor, offset = _unit(own, trial, 1)
    return _in_model_unit(sent, factor, offset)


@Kernel
def watch_rows(
    watch: Watch,
    keys: Indices,
    times: InputVector,
    oddness: InputVector,
    guesses: InputVector,
    labels: InputVector,
    out: Matrix,
) -> None:
    """`units` has a spare row for each."""
    for row in range(len(keys)):
        key, time = keys[row], times[row] if watch.clock and times[row] == times[row] else 0.0
        factor, offset = out[FACTOR, row], out[OFFSET, row] = _served_unit(watch, key)
        out[FROZEN_FACTOR, row], out[FROZEN_OFFSET, row] = factor, offset
        watch.facts[NEGATIVE] = max(watch.facts[NEGATIVE], labels[row] < 0)
        if key == NO_KEY:
            out[TAUGHT, row] = _in_model_unit(labels[row], factor, offset)
            continue
        place = int(watch.keys[key, PLACE]) - 1
        if place >= 0 and watch.units[place, ROUND] == watch.this_round:
            for field in (FROZEN_FACTOR, FROZEN_OFFSET):
                out[field, row] = watch.units[place, field]
        mark(watch.key_marks, key)
        guess = clipped(guesses[row], LARGEST)
        out[TAUGHT, row] = _watch_label(watch, key, guess, labels[row], time, oddness[row])
