"""A model's arrays for other features. What it knows of those that stay is kept, and a new one has no effect."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import gathered, places_in
from tricklefit.core.features.binning import COLUMN
from tricklefit.core.learners.linear.gaussian import VARIANCE
from tricklefit.core.learners.linear.learner import LinearLearner
from tricklefit.core.learners.mlp.backprop import FIRST_RAMP_INPUT, RAMPS
from tricklefit.core.learners.mlp.network import Network
from tricklefit.core.learners.trees.forest import BEYOND, GROWN_AT, Forest
from tricklefit.core.learners.trees.scoring import MISSING_BIN
from tricklefit.core.model import Model
from tricklefit.core.panel import regressions
from tricklefit.core.state import Arrays

Places = NDArray[np.intp]
"""For each new item its old place, or -1."""


def reshaped_arrays(old: Model, blank: Model) -> Arrays:
    """`blank` is an untrained model with the new features. `old` is trimmed in place to what fits those."""
    (old_dense, old_sparse), (new_dense, new_sparse) = _identities(old), _identities(blank)
    dense, sparse = places_in(old_dense, new_dense), places_in(old_sparse, new_sparse)
    vocabulary, width = old.features.vocabulary, old.features.width
    kept = np.isin(vocabulary.inputs_of(np.arange(len(vocabulary), dtype=np.int32)), sparse)
    if not kept.all():
        old.trainer.renumber(vocabulary.keep(kept))
    if old.ensemble and blank.ensemble:
        old.ensemble.memory.trim_for(blank.ensemble.memory)

    blanks, stored = blank.state.arrays(), old.state.arrays(own=True)
    # `applying.changed` puts the held labels back, with their new features. What watches the inputs starts anew.
    stored = {
        name: array for name, array in stored.items() if not name.startswith(("held.", "lookout.", "order."))
    }
    arrays = {name: stored.get(name, array) for name, array in blanks.items()}
    columns = sparse[: blank.features.vocabulary.columns]
    for name in {"scaler.stats", "scaler.frozen"} & blanks.keys() & stored.keys():
        arrays[name] = _over(blanks[name], stored[name], dense)
    for learner in blank.learners:
        if isinstance(learner, LinearLearner):
            _linear(arrays, learner, np.append(dense, width))
        elif isinstance(learner, Network):
            _network(arrays, learner.name, blanks, dense, columns, width)
        elif isinstance(learner, Forest):
            _forest(arrays, learner.name, dense, columns, width, vocabulary.columns)
    if blank.ensemble and old.ensemble:
        arrays["bounds.ranges"] = _over(
            blanks["bounds.ranges"], stored["bounds.ranges"], np.append(dense, width)
        )
        arrays["memory.numbers"] = gathered(stored["memory.numbers"], dense, np.nan, axis=1)
        if bool(old_sparse) != bool(new_sparse):
            arrays["memory.counts"] = np.zeros(len(old.ensemble.memory) * bool(new_sparse), np.int32)
    if blank.ensemble and blank.ensemble.intervals:
        arrays["intervals.effects"] = gathered(stored["intervals.effects"], _joined(dense, sparse, width), 0)
        # The learner of errors sees each number twice, and then inputs of its own.
        own = np.arange(2 * width, stored["noise.dense"].shape[2])
        _linear(arrays, blank.ensemble.intervals.learner, np.append(_joined(dense, dense, width), own))
    if blank.panel and blank.panel.effects and old.panel:
        slopes = places_in(
            [old_dense[at] for at in old.panel.sloped], [new_dense[at] for at in blank.panel.sloped]
        )
        _effects(arrays, slopes)
    return arrays


def _identities(model: Model) -> tuple[list[tuple[int, str]], list[tuple[int, str]]]:
    """Of the dense features and of the sparse inputs. A feature that is dropped and added again has another id."""
    ids, calendar, strings = (
        model.plan.blueprint.input_ids,
        model.features.calendar,
        model.plan.columns.strings,
    )
    dense = [(ids[owner], name) for owner, name in zip(calendar.owners, calendar.names, strict=True)]
    return dense, [(ids[name], name) for name in strings] + [
        (id_, "") for id_ in model.plan.blueprint.cross_ids
    ]


def _joined(first: Places, second: Places, old_first: int) -> Places:
    return np.concatenate([first, np.where(second < 0, -1, old_first + second)])


def _over(blank: NDArray[Any], old: NDArray[Any], places: Places) -> NDArray[Any]:
    """Along the last axis: the old values where there are any, and else the blank ones."""
    return np.where(places < 0, blank, gathered(old, places, 0, axis=old.ndim - 1))


def _linear(arrays: Arrays, learner: LinearLearner, places: Places) -> None:
    dense, covariance = arrays[f"{learner.name}.dense"].copy(), arrays[f"{learner.name}.covariance"].copy()
    blank_fields, blank_covariance = learner.params.blank_output(len(places) - 1)
    if covariance.shape[1]:
        # Learning that a dropped weight is 0 hands its part to the features that vary with it, as a new fit would.
        for dropped in np.setdiff1d(np.arange(dense.shape[2]), places):
            column = covariance[:, dropped].copy()
            gain = column / np.maximum(column[:, dropped, None], 1e-300)
            dense[:, 0] -= gain * dense[:, 0, dropped, None]
            covariance -= gain[:, :, None] * column[:, None]
        covariance = (covariance + covariance.swapaxes(1, 2)) / 2
        dense[:, VARIANCE] = covariance.diagonal(axis1=1, axis2=2).clip(0)
    elif len(blank_covariance):
        covariance = dense[:, VARIANCE, None] * np.eye(dense.shape[2])
    blank_fields = np.pad(blank_fields, ((0, dense.shape[1] - len(blank_fields)), (0, 0)))
    arrays[f"{learner.name}.dense"] = _over(blank_fields, dense, places)
    if len(blank_covariance):
        covariance = gathered(gathered(covariance, places, 0, axis=1), places, 0, axis=2)
        arrays[f"{learner.name}.covariance"] = covariance + blank_covariance * (places < 0)
    else:
        arrays[f"{learner.name}.covariance"] = np.empty((len(dense), 0, 0))


def _frequent_values(arrays: Arrays, name: str, columns: Places) -> NDArray[np.bool]:
    """Returns which of them stay."""
    known = arrays[f"{name}.categories"].copy()
    known[:, COLUMN] = places_in(columns.tolist(), known[:, COLUMN].tolist())
    kept: NDArray[np.bool] = known[:, COLUMN] >= 0
    arrays[f"{name}.categories"] = known[kept]
    return kept


def _network(arrays: Arrays, name: str, blanks: Arrays, dense: Places, columns: Places, width: int) -> None:
    values, coding, rows = (
        _frequent_values(arrays, name, columns),
        arrays[f"{name}.coding"],
        arrays[f"{name}.weights"],
    )
    if not len(rows):
        arrays[f"{name}.coding"] = blanks[f"{name}.coding"]
        return
    # A network that has grown too wide for its ramps loses them.
    ramps, new_ramps = ((one.shape[1] - RAMPS) // 3 for one in (coding, blanks[f"{name}.coding"]))
    each, new_each = FIRST_RAMP_INPUT + ramps, np.arange(FIRST_RAMP_INPUT + new_ramps)
    fields = np.arange(RAMPS + 3 * new_ramps)
    fields[RAMPS:] = fields[RAMPS:] if ramps == new_ramps else -1
    arrays[f"{name}.coding"] = gathered(gathered(coding, dense, 0), fields, 0, axis=1)
    inputs = np.where((dense[:, None] < 0) | (new_each >= each), -1, dense[:, None] * each + new_each)
    first_value = len(rows) - len(values)
    sources = np.concatenate(
        [inputs.reshape(-1), np.arange(width * each, first_value), first_value + values.nonzero()[0]]
    )
    for part in ("weights", "average", "squares"):
        arrays[f"{name}.{part}"] = gathered(arrays[f"{name}.{part}"], sources, 0)


def _forest(arrays: Arrays, name: str, dense: Places, columns: Places, width: int, old_columns: int) -> None:
    _frequent_values(arrays, name, columns)
    if len(arrays[f"{name}.inputs"]) or arrays[f"{name}.facts"][GROWN_AT] or len(arrays[f"{name}.edges"]):
        arrays[f"{name}.edges"] = gathered(arrays[f"{name}.edges"], dense, BEYOND)
    new_places = places_in(_joined(dense, columns, width).tolist(), range(width + old_columns))
    inputs, masks = new_places[arrays[f"{name}.inputs"]], arrays[f"{name}.masks"]
    # A split on a dropped input sends every row the way of a missing value.
    missing_goes_right = (masks >> np.uint64(MISSING_BIN)) & np.uint64(1)
    arrays[f"{name}.masks"] = np.where(inputs < 0, missing_goes_right * ~np.uint64(0), masks)
    arrays[f"{name}.inputs"] = inputs.clip(0).astype(np.int32)


def _effects(arrays: Arrays, slopes: Places) -> None:
    """A key's terms are its level and then its slopes."""
    prior, terms = arrays["effects.prior"], _joined(np.zeros(1, np.intp), slopes, 1)
    count, first, second = prior.shape[1], *(terms[side] for side in np.tril_indices(len(terms)))
    high, low = np.maximum(first, second), np.minimum(first, second)
    places = np.arange(regressions.SCALARS)
    for block, own in enumerate([terms, terms, terms, np.where(low < 0, -1, high * (high + 1) // 2 + low)]):
        places = _joined(places, own, regressions.SCALARS + block * count)
    arrays["effects.keys"] = gathered(arrays["effects.keys"], places, 0, axis=1)
    arrays["effects.scales"] = gathered(arrays["effects.scales"], slopes, 0, axis=1)
    blank = np.array([[0.0], [prior[regressions.VARIANCE].min()]])
    arrays["effects.prior"] = _over(blank, prior, terms)
