"""A model's weights in the user's own units and names."""

from typing import Any

import numpy as np

from tricklefit import limits
from tricklefit.batch import Batch, Floats
from tricklefit.core.model import Model
from tricklefit.errors import Invalid, shown
from tricklefit.replies import Explanation, StrongWeight, Weights
from tricklefit.values import key_of

_FEATURES_AT_ONCE = 1 << 20


def _standard_dense(model: Model) -> Floats:
    """(outputs, number features + 1), for the numbers as the learners see them."""
    parts = [factor * learner.dense_weights() for learner, factor in model.serving()]
    standard = sum(parts[1:], parts[0])
    standard[:, -1] += model.offset
    return standard


def dense_weights(model: Model) -> tuple[Floats, Floats]:
    """The weights of the number features for each output, and the biases."""
    standard = _standard_dense(model)
    weights, bias = standard[:, :-1], standard[:, -1]
    if model.scaler:
        with np.errstate(all="ignore"):
            weights = weights * model.scaler.inverse_scales
            bias = bias - weights @ model.scaler.centres
    return _finite(weights), _finite(bias)


def _finite(values: Floats) -> Floats:
    return values if np.isfinite(values).all() else np.nan_to_num(values)


def by_class(model: Model, values: Floats) -> Any:
    """As a reply holds what there is for each output: an entry a class, or else the only one."""
    return (values if model.multiclass else values[0]).tolist()


def dense_reply(model: Model) -> dict[str, Any]:
    weights, bias = dense_weights(model)
    return {"weights": by_class(model, weights), "bias": by_class(model, bias)}


def sparse_weights(model: Model, features: np.ndarray) -> Floats:
    """(outputs, len(features))"""
    weights = np.zeros((model.outputs, len(features)))
    for learner, factor in model.serving():
        places, outputs, values = learner.sparse_weights(features)
        weights[outputs, places] += factor * values
    return weights


def feature_name(model: Model, feature: int) -> str:
    """Number features come first, then the sparse ones in the order that they were seen."""
    numbers = model.plan.columns.numbers
    return numbers[feature] if feature < len(numbers) else model.vocabulary.name(feature - len(numbers))


def weights_page(model: Model, offset: int, limit: int | None, position: int) -> Weights:
    width = len(model.plan.columns.numbers)
    total, most = width + len(model.vocabulary), limits.WEIGHTS_PAGE_NUMBERS // max(model.outputs, 4)
    offset = min(offset, total)
    end = min(offset + min(limit or most, most), total)
    dense, bias = dense_weights(model)
    sparse = sparse_weights(model, np.arange(max(offset - width, 0), end - width))
    return Weights.model_construct(
        weights=by_class(model, np.hstack([dense[:, offset:end], sparse])),
        bias=by_class(model, bias),
        features=[feature_name(model, feature) for feature in range(offset, end)],
        classes=model.classes if model.multiclass else None,
        position=position,
        next_offset=end if end < total else None,
    )


def strongest_weights(model: Model, limit: int, label: str | None) -> list[StrongWeight]:
    output = None if label is None else _output_of(model, label)
    standard, (dense, _) = _standard_dense(model)[:, :-1], dense_weights(model)
    width = dense.shape[1]
    # A cell is numbered feature * outputs + output.
    cells: list[np.ndarray] = [np.arange(standard.size)]
    strengths: list[np.ndarray] = [standard.T.reshape(-1)]
    step = _FEATURES_AT_ONCE // max(model.outputs // 8, 1)
    for start in range(0, len(model.vocabulary), step):
        features = np.arange(start, min(start + step, len(model.vocabulary)))
        own_cells, own_values = [], []
        for learner, factor in model.serving():
            places, outputs, values = learner.sparse_weights(features)
            own_cells.append((width + start + places) * model.outputs + outputs)
            own_values.append(factor * values)
        distinct, which = np.unique(np.concatenate(own_cells), return_inverse=True)
        cells.append(distinct)
        strengths.append(np.bincount(which, np.concatenate(own_values)))
    cell, strength = np.concatenate(cells), np.concatenate(strengths)
    wanted = np.flatnonzero((strength != 0) & (output is None or cell % max(model.outputs, 1) == output))
    if len(wanted) > limit:
        wanted = wanted[np.argpartition(-np.abs(strength[wanted]), limit)[:limit]]
    strongest = []
    for place in sorted(wanted, key=lambda place: -abs(strength[place])):
        feature, owner = divmod(int(cell[place]), model.outputs)
        strongest.append(
            StrongWeight(
                feature=feature_name(model, feature),
                label=model.classes[owner] if model.multiclass else None,
                weight=dense[owner, feature] if feature < width else strength[place],
                strength=strength[place],
            )
        )
    return strongest


def _output_of(model: Model, label: str) -> int:
    keys = [key_of(known) for known in model.classes] if model.multiclass else []
    if key_of(label) not in keys:
        raise Invalid(f"the model has no weights for a class {shown(label)}", field="label")
    return keys.index(key_of(label))


def explain(model: Model, batch: Batch, outputs: list[int]) -> list[Explanation]:
    """With scaling, a number contributes by how far it is from its usual value. The largest come first."""
    standard, width = _standard_dense(model), batch.numbers.shape[1]
    explanations = []
    for row, output in zip(batch.split(1), outputs, strict=False):
        if output < 0:
            explanations.append(Explanation(bias=0.0, contributions={}))
            continue
        numbers, sparse = model.features(row)
        ids = sparse.ids[: sparse.starts[1] if len(sparse.starts) else 0]
        from_sparse = sparse_weights(model, ids)[output] * sparse.values[: len(ids)]
        parts = np.concatenate([standard[output, :-1] * np.nan_to_num(numbers[0]), from_sparse])
        features = np.concatenate([np.arange(width), width + ids]).tolist()
        contributions: dict[str, float] = {}
        for place in np.argsort(-np.abs(parts), kind="stable").tolist():
            if parts[place] or place < width:
                name = feature_name(model, features[place])
                contributions[name] = contributions.get(name, 0.0) + float(parts[place])
        explanations.append(Explanation(bias=standard[output, -1], contributions=contributions))
    return explanations
