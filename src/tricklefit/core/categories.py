"""Which values of its categories a model knows."""

from itertools import islice

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Batch
from tricklefit.core.model import Model
from tricklefit.core.panel.keys import NO_KEY
from tricklefit.errors import Invalid, NotFound, shown


def known_values(model: Model, feature: str, search: str, limit: int) -> tuple[list[str], int]:
    """The first that hold `search`, and how many values there are in all."""
    columns, vocabulary = model.plan.columns, model.features.vocabulary
    if columns.types.get(feature) != "category":
        raise Invalid(f"the model has no category {shown(feature)}").at(field="feature")
    if model.panel and model.panel.keys.vocabulary is not None and feature == model.spec.per:
        vocabulary = model.panel.keys.vocabulary
    owners = vocabulary.category_columns(np.arange(len(vocabulary), dtype=np.int32))
    numbers, wanted = np.flatnonzero(owners == vocabulary.inputs.index(feature)), search.casefold()
    values = (vocabulary.spelling(int(number))[1][0] for number in numbers)
    return list(islice((value for value in values if wanted in value.casefold()), limit)), len(numbers)


def key_number(model: Model, key: str) -> int:
    """For a value of the model's `per`."""
    if model.panel is None or model.panel.keys.vocabulary is None:
        raise no_keys()
    cell = np.frombuffer(model.plan.columns.category(key), np.uint8)
    row = Batch(np.empty((1, 0)), np.array([[len(cell)]], np.int32), cell)
    if (number := int(model.panel.keys.numbers(row, grow=False)[0])) == NO_KEY:
        raise NotFound(f"the model holds no key {shown(key)}", code="key_not_found")
    return number


def no_keys() -> Invalid:
    return Invalid('only a model created with "per" has keys', code="no_keys")


def unknown_values(model: Model, batch: Batch) -> NDArray[np.bool_]:
    """(rows, categories and texts): where a category has a value that was never learned, or has been dropped."""
    vocabulary, unknown = model.features.vocabulary, batch.lengths > 0
    if not unknown.any():
        return unknown
    sparse = vocabulary.encode(batch, grow=False)
    columns = vocabulary.category_columns(sparse.ids[: sparse.entries])
    unknown[sparse.owners()[columns >= 0], columns[columns >= 0]] = False
    if model.panel and model.spec.per:
        unknown[:, vocabulary.inputs.index(model.spec.per)] &= model.panel.ask(batch)[1].keys == NO_KEY
    return unknown
