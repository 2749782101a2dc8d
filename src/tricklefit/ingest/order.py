"""Whether a table's order is tied to its labels. Learned in such an order, a model knows only the last rows.

The test is an analysis of variance. In a shuffled table, blocks of neighbouring rows differ only by chance, so
they explain a known share of the labels' variance. Blocks of 2, 4, 8, ... rows are tried, since labels may come
in short runs or move slowly through the whole table. The test is on ranks, so it needs to know no task.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Batch, Floats
from tricklefit.values import key_of

SHUFFLED_RULES = frozenset({"auto", "linear", "mlp", "trees"})
"""The other rules are textbook procedures, whose users choose the order."""
NEVER_SHUFFLED = "a model with a time learns its rows in order of time, so they cannot be shuffled"
SAMPLED_ROWS = 4096
_STRETCH_ROWS = 32
# Every request is checked, so its samples are small: of pairs of neighbours first, then of rows for the full test.
_PAIRS_COMPARED, _SAMPLED_OF_A_BODY = 192, 512
# A weaker tie than this share of the variance is not worth a shuffle, however certain it is.
_LEAST_SHARE = 0.01
# Four rows, such as a logic gate's, are sorted by chance too often.
_FEWEST_ROWS = 5
# Smaller bodies are a stream's, not tables.
_FEWEST_IN_A_BODY = 16
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def sampled_rows(count: int, most: int = SAMPLED_ROWS) -> NDArray[np.intp]:
    """All rows, or stretches of neighbours from the first row to the last."""
    stretches = max(2, most // _STRETCH_ROWS)
    if count <= stretches * _STRETCH_ROWS:
        return np.arange(count)
    starts = np.arange(stretches) * (count - _STRETCH_ROWS) // (stretches - 1)
    return np.ravel(starts[:, None] + np.arange(_STRETCH_ROWS))


def time_order(times: Floats) -> NDArray[np.intp] | None:
    """The rows by time, or None if they are so already. Ties keep their order.

    Rows without a time come first, so that a bad date stops a run before anything is learned.
    """
    keys = np.nan_to_num(times, nan=-np.inf)
    return None if (keys[1:] >= keys[:-1]).all() else np.argsort(keys, kind="stable")


def label_numbers(labels: Sequence[Any] | NDArray[Any]) -> Floats:
    """A sample of the labels as numbers, without those that are missing. Words get their alphabetical rank."""
    rows = sampled_rows(len(labels))
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "fiub":
        values = np.ma.filled(labels[rows].astype(np.float64), np.nan)
    else:
        texts = ["" if labels[row] is None else str(labels[row]) for row in rows.tolist()]
        numbers = {text: _number(text) for text in set(texts)}
        # A stray word among numbers is a bad row.
        if sum(not math.isnan(number) for number in numbers.values()) <= len(numbers) / 2:
            keys = sorted({key_of(text) for text in numbers} - {""}, key=lambda key: (key.casefold(), key))
            ranks = {key: rank for rank, key in enumerate(keys)}
            numbers = {text: ranks.get(key_of(text), math.nan) for text in numbers}
        values = np.array([numbers[text] for text in texts], np.float64)
    return np.asarray(values[np.isfinite(values)])


def _number(text: str) -> float:
    with suppress(ValueError):
        return float(text.replace(",", "."))
    return math.nan


def is_tied(labels: Floats) -> bool:
    """`labels` are finite."""
    count = len(labels)
    _, places, repeats = np.unique(labels, return_inverse=True, return_counts=True)
    if count < _FEWEST_ROWS or len(repeats) < 2:
        return False
    steps = np.diff(places)
    if np.count_nonzero(steps) == len(repeats) - 1:
        # Each label comes in one run. The chance of that is known exactly, which is what tells in a tiny table.
        orders = math.log(2) if steps.min() >= 0 or steps.max() <= 0 else math.lgamma(len(repeats) + 1)
        within = sum(math.lgamma(repeat + 1) for repeat in repeats[repeats > 1].tolist())
        if orders + within - math.lgamma(count + 1) < math.log(0.05):
            return True
    ranks = (2 * np.cumsum(repeats) - repeats - count)[places] / count
    # The second sees what a mean hides: a middle class against those on both sides of it, or a change of spread.
    return _blocks_differ(ranks) or (len(repeats) > 2 and _blocks_differ(abs(ranks)))


def _blocks_differ(values: Floats) -> bool:
    count, centred = len(values), values - values.mean()
    squares = centred * centred
    if (total := float(squares.sum())) < 1e-9:
        return False
    kurtosis = count * float(squares @ squares) / total**2
    sums, size = centred, 1
    while (size := 2 * size) < count:
        sums = np.add.reduceat(sums, np.arange(0, len(sums), 2))
        # Two rows of a rare class meet in a small block by chance far more often than the test allows for.
        if 2 * size < kurtosis:
            continue
        last, last_size = float(sums[-1]), count - size * (len(sums) - 1)
        explained = ((float(sums @ sums) - last**2) / size + last**2 / last_size) / total
        chance = (len(sums) - 1) / (count - 1)
        # The likelihood ratio of the F test, against a bar that rises with the rows as Schwarz's criterion does.
        explained = min(explained, 1 - 1e-3)
        if explained - chance > _LEAST_SHARE * (1 - chance):
            divergence = sum(
                p * math.log(p / q) for p, q in [(chance, explained), (1 - chance, 1 - explained)]
            )
            if divergence * (count - 1) / 2 > 1 + math.log(max(count, 50)):
                return True
    return False


def comes_by_class(labels: Floats) -> bool:
    """Each class is one run, or nearly, which no rule can learn. A classroom table of a few rows does not count."""
    classes, runs = len(np.unique(labels)), 1 + np.count_nonzero(np.diff(labels))
    return bool(classes > 1 and runs <= 1.25 * classes and len(labels) >= 4 * classes)


def looks_sorted(batch: Batch) -> bool:
    """A cheap test settles most bodies: how much rows differ from the next, against their variance."""
    if (targets := batch.targets) is None or (count := len(targets)) < _FEWEST_IN_A_BODY:
        return False
    step = 1 + count // _PAIRS_COMPARED
    with np.errstate(all="ignore"):
        these = targets[:-1:step]
        steps, spread = targets[1::step] - these, these - these[0]
        near, far = steps @ steps, 2 * (spread @ spread - spread.sum() ** 2 / len(spread))
    # A rare class that is sorted to the end may lie past the last pair that was compared.
    if not near < 0.75 * far and not (far == 0 and targets[-1] == targets[-2] != these[0]):
        return False
    # Classes that can grow are numbered as they first appear, which looks like a trend if there are many.
    if step > 1 and near < 0.25 * far and 8 * len(batch.labels) < count:
        return True
    labels = targets[sampled_rows(count, _SAMPLED_OF_A_BODY)]
    return is_tied(labels * _GOLDEN_RATIO % 1 if batch.labels else labels)
