"""A linear model's weights in the user's own units and names."""

from typing import Any

import numpy as np

from tricklefit import limits
from tricklefit.batch import Floats
from tricklefit.core.model import Model
from tricklefit.errors import Invalid, shown
from tricklefit.replies import StrongWeight, Weights
from tricklefit.values import Label

_FEATURES_AT_ONCE = 1 << 20


def _standard_dense(model: Model) -> Floats:
    """(outputs, number features + 1), for the numbers as the learners see them."""
    model.plan.check_linear()
    standard = np.zeros((model.outputs, model.features.width + 1))
    standard[:, -1] = model.terms()[1]
    for learner, factor in model.linear_terms():
        standard += factor * learner.dense_weights()
    return standard


def dense_weights(model: Model) -> tuple[Floats, Floats]:
    """The weights of the number features for each output, and the biases."""
    standard = _standard_dense(model)
    weights, bias = standard[:, :-1], standard[:, -1]
    if model.features.scaler:
        with np.errstate(all="ignore"):
            weights = weights * model.features.scaler.inverse_scales
            bias = bias - weights @ model.features.scaler.centres
    return _finite(weights), _finite(bias)


def _finite(values: Floats) -> Floats:
    return values if np.isfinite(values).all() else np.nan_to_num(values)


def by_class(model: Model, values: Floats) -> Any:
    """As a reply holds what there is for each output: an entry a class, or else the only one."""
    return (values[list(_served_outputs(model))] if model.multiclass else values[0]).tolist()


def _served_outputs(model: Model) -> dict[int, Label]:
    """A merged class has several, and its score is the best of theirs."""
    return {output: label for output, label in enumerate(model.task.classes) if label is not None}


def dense_reply(model: Model) -> dict[str, Any]:
    weights, bias = dense_weights(model)
    return {"weights": by_class(model, weights), "bias": by_class(model, bias)}


def sparse_weights(model: Model, features: np.ndarray) -> Floats:
    """(outputs, len(features))"""
    weights = np.zeros((model.outputs, len(features)))
    for learner, factor in model.linear_terms():
        places, outputs, values = learner.sparse_weights(features)
        weights[outputs, places] += factor * values
    return weights


def feature_name(model: Model, feature: int) -> str:
    """Number features come first, then the vocabulary's."""
    numbers = model.features.calendar.names
    return (
        numbers[feature] if feature < len(numbers) else model.features.vocabulary.name(feature - len(numbers))
    )


def weights_page(model: Model, offset: int, limit: int | None, position: int) -> Weights:
    width, spelled = model.features.width, model.features.vocabulary.spelled
    total, most = width + len(spelled), limits.WEIGHTS_PAGE_NUMBERS // max(model.outputs, 4)
    offset = min(offset, total)
    end = min(offset + min(limit or most, most), total)
    dense, bias = dense_weights(model)
    listed = spelled[max(offset - width, 0) : max(end - width, 0)]
    sparse = sparse_weights(model, listed)
    return Weights.model_construct(
        weights=by_class(model, np.hstack([dense[:, offset:end], sparse])),
        bias=by_class(model, bias),
        features=model.features.calendar.names[offset:end]
        + list(map(model.features.vocabulary.name, listed.tolist())),
        classes=list(_served_outputs(model).values()) if model.multiclass else None,
        unspelled=len(model.features.vocabulary) - len(spelled) or None,
        position=position,
        next_offset=end if end < total else None,
    )


def strongest_weights(model: Model, limit: int, label: str | None) -> list[StrongWeight]:
    shown_outputs, spelled = _outputs_of(model, label), model.features.vocabulary.spelled
    standard, (dense, _) = _standard_dense(model)[:, :-1], dense_weights(model)
    width = dense.shape[1]
    # A cell is numbered feature * outputs + output.
    cells: list[np.ndarray] = [np.arange(standard.size)]
    strengths: list[np.ndarray] = [standard.T.reshape(-1)]
    step = _FEATURES_AT_ONCE // max(model.outputs // 8, 1)
    for start in range(0, len(spelled), step):
        features = spelled[start : start + step].astype(np.intp)
        own_cells, own_values = [np.empty(0, np.intp)], [np.empty(0)]
        for learner, factor in model.linear_terms():
            places, outputs, values = learner.sparse_weights(features)
            own_cells.append((width + features[places]) * model.outputs + outputs)
            own_values.append(factor * values)
        distinct, which = np.unique(np.concatenate(own_cells), return_inverse=True)
        cells.append(distinct)
        strengths.append(np.bincount(which, np.concatenate(own_values)))
    cell, strength = np.concatenate(cells), np.concatenate(strengths)
    wanted = np.flatnonzero((strength != 0) & np.isin(cell % max(model.outputs, 1), shown_outputs))
    if len(wanted) > limit:
        wanted = wanted[np.argpartition(-np.abs(strength[wanted]), limit)[:limit]]
    strongest = []
    for place in sorted(wanted, key=lambda place: -abs(strength[place])):
        feature, owner = divmod(int(cell[place]), model.outputs)
        strongest.append(
            StrongWeight(
                feature=feature_name(model, feature),
                label=model.task.classes[owner] if model.multiclass else None,
                weight=dense[owner, feature] if feature < width else strength[place],
                strength=strength[place],
            )
        )
    return strongest


def _outputs_of(model: Model, label: str | None) -> list[int]:
    served, key_of = _served_outputs(model) if model.multiclass else {}, model.task.key_of
    if label is None:
        return list(served) or [0]
    if not (outputs := [output for output, known in served.items() if key_of(known) == key_of(label)]):
        raise Invalid(f"the model has no weights for a class {shown(label)}", field="label")
    return outputs
