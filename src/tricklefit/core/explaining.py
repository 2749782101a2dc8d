"""Why a row got its score, in the user's own names."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Batch
from tricklefit.core import categories, importance
from tricklefit.core.features import encoding
from tricklefit.core.features.vocabulary import Vocabulary
from tricklefit.core.model import Model
from tricklefit.errors import Invalid
from tricklefit.replies import InputImportance

_ROWS_AT_ONCE = 256


def importances(model: Model) -> list[InputImportance]:
    """The largest first."""
    effects, names = model.effects(wholes=True), model.features.whole_inputs
    for name, size in model.panel.sizes().items() if model.panel else ():
        effects[names.index(name)] = np.hypot(effects[names.index(name)], size)
    effects *= model.panel.usual_factor if model.panel else 1.0
    shares = effects / (effects.max(initial=0) or 1)
    shares /= shares.sum() or 1
    return [
        InputImportance(input=names[place], effect=effects[place], share=shares[place])
        for place in np.argsort(-effects, kind="stable").tolist()
    ]


def explain(model: Model, batch: Batch, outputs: NDArray[np.intp]) -> list[dict[str, Any]]:
    """The fields of an `Explanation` for each row."""
    if not model.outputs:
        return [{"bias": 0.0, "inputs": [], "contributions": {}} for _ in range(len(batch))]
    explanations: list[dict[str, Any]] = []
    with np.errstate(all="ignore"):
        for chunk in batch.split(_ROWS_AT_ONCE):
            explanations += _explain_chunk(model, chunk, outputs[len(explanations) :][: len(chunk)])
    for row, explanation in enumerate(explanations):
        # The parts of a score can overflow even though their sum does not.
        if not _is_finite(explanation):
            detail = "the values are too large: a part of the score overflows"
            raise Invalid(detail, code="overflow").at(row=row, field="x")
    return explanations


def _is_finite(explanation: dict[str, Any]) -> bool:
    parts = [explanation["bias"], *explanation["contributions"].values()]
    for one in explanation["inputs"]:
        parts += [one["part"], *one.get("words", {}).values()]
    return all(map(math.isfinite, parts))


def _explain_chunk(model: Model, batch: Batch, outputs: NDArray[np.intp]) -> list[dict[str, Any]]:
    features = model.features
    rows = features.transform(model.panel.ask(batch)[0] if model.panel else batch)
    parts, starts = model.explain(rows, outputs), rows.sparse.starts
    # The model keeps no spelling of a rare word, so names are taken from the rows themselves.
    vocabulary, ids = features.vocabulary.spelled_from(batch, rows.sparse.ids[: rows.sparse.entries])
    added = model.top_layer.explain(batch, outputs, rows, parts) if model.top_layer else []
    totals = features.as_wholes(importance.parts_by_input(features, rows, parts))
    for name, _, values in added:
        totals[:, features.whole_inputs.index(name)] += values
    cells, numbers = np.split(batch.chars, np.cumsum(batch.lengths)), len(model.plan.columns.numbers)
    unknown, usual = categories.unknown_values(model, batch), _usual_numbers(model)
    explanations = []
    for row in range(len(batch)):
        entries = slice(*starts[row : row + 2]) if len(starts) else slice(0)
        whole = dict(enumerate(parts.inputs[row].tolist()))
        contributions: dict[str, float] = defaultdict(float)
        grams: dict[int, list[tuple[int, float]]] = defaultdict(list)
        places = (features.width + vocabulary.inputs_of(ids[entries])).tolist()
        for feature, place, part in zip(
            ids[entries].tolist(), places, parts.features[entries].tolist(), strict=True
        ):
            # What a tree makes of a category belongs to the value that the row has.
            if part := part + whole.pop(place, 0.0):
                contributions[vocabulary.name(feature)] += part
                grams[place].append((feature, part))
        for place, part in whole.items():
            if part or place < features.width:
                contributions[features.inputs[place]] += part
        for _, term, values in added:
            contributions[term] += float(values[row])
        inputs = [
            {"input": name, "part": part, **usual.get(name, {})}
            for name, part in zip(features.whole_inputs, totals[row].tolist(), strict=True)
        ]
        for column, name in enumerate(model.plan.columns.strings):
            if model.plan.columns.types[name] == "text":
                text = cells[row * vocabulary.columns + column].tobytes().decode()
                inputs[numbers + column]["words"] = _by_word(vocabulary, text, grams[features.width + column])
            elif unknown[row, column]:
                inputs[numbers + column]["unknown"] = True
        inputs.sort(key=lambda one: -abs(one["part"]))
        explanations.append(
            {"bias": float(parts.bias[row]), "inputs": inputs, "contributions": _ranked(contributions)}
        )
    return explanations


def _usual_numbers(model: Model) -> dict[str, dict[str, float]]:
    """The value at which each number adds nothing. The `time` has none, since its part includes the history's."""
    scaler, types = model.features.scaler, model.plan.columns.types
    centres = zip(model.features.calendar.names, scaler.centres.tolist(), strict=True) if scaler else ()
    return {
        name: {"usual": centre}
        for name, centre in centres
        if types.get(name) == "number" and name != model.spec.time
    }


def _by_word(vocabulary: Vocabulary, text: str, grams: list[tuple[int, float]]) -> dict[str, float]:
    """A word pair's part is halved between its words. A run of characters goes to the word at its middle."""
    words, padded = text.split(), f" {text} "
    parts = dict.fromkeys(words, 0.0)
    word_at = [word for word in words for _ in range(len(word) + 1)]
    sizes = range(encoding.SHORTEST_CHAR_GRAM, encoding.LONGEST_CHAR_GRAM + 1)
    first_at = {
        padded[at : at + size]: at for size in sizes for at in reversed(range(len(padded) - size + 1))
    }
    for feature, part in grams:
        kind, (gram,) = vocabulary.spelling(feature)
        owners = gram.split() if kind == encoding.WORDS else [word_at[first_at.get(gram, 0) + len(gram) // 2]]
        for word in owners:
            parts[word] = parts.get(word, 0.0) + part / len(owners)
    return _ranked(parts)


def _ranked(parts: dict[str, float]) -> dict[str, float]:
    return dict(sorted(parts.items(), key=lambda pair: -abs(pair[1])))
