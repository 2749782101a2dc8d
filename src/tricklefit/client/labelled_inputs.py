"""The many places in which users keep labels: beside the rows, in a column, or in whole samples."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from tricklefit.client.inputs import prepared
from tricklefit.client.json_writing import json_body, named_values, to_json
from tricklefit.client.shapes import (
    HeldRows,
    LazySpec,
    as_list,
    check_many,
    given,
    is_frame,
    is_many,
    is_table,
)
from tricklefit.errors import Invalid, shown
from tricklefit.ingest.cutting import Body

Sample = tuple[Any, tuple[Any, Any]]
"""`(x, (y, weight))`: a row, and what goes with it."""

_ENDED = object()
_FIELDS = {"x", "y", "weight"}


def is_stream(data: Any) -> bool:
    return isinstance(data, Iterable) and not isinstance(data, Sized) and not is_frame(data)


def is_batch(item: Any) -> bool:
    """Whether an item of a stream holds many rows: a frame, `(table, y)` or `(table, y, weight)`."""
    if isinstance(item, tuple):
        return len(item) in (2, 3) and is_table(item[0]) and is_many(item[1])
    return is_frame(item) and not _is_whole_sample(item)


@dataclass(frozen=True)
class Labels:
    """The arguments of `learn`, `fit` and `evaluate` that say where the labels and weights are."""

    y: Any = None
    target: str | None = None
    weight: Any = None

    def __post_init__(self) -> None:
        if self.y is not None and self.target is not None:
            raise Invalid("give the labels as y or name their column with target, not both", field="target")

    def join(self, x: Any, spec: LazySpec) -> Body | HeldRows:
        if self.y is not None:
            return prepared(x, given(y=self.y, weight=self.weight), spec)
        if isinstance(x, Body) or (is_frame(x) and (self.target or not _is_whole_sample(x))):
            return prepared(x, given(y=self.target, weight=self.weight), spec)
        if named_values(x) is not None:
            x, (y, weight) = self._sample(x)
            return json_body({"x": x, "y": y, **given(weight=weight)})
        if not is_many(x):
            raise Invalid(f"expected samples, a data frame or a Body, got {shown(x)}", code="wrong_type")
        return self._whole_samples(as_list(x))

    def _whole_samples(self, items: list[Any]) -> HeldRows:
        def body(rows: slice) -> Body:
            samples = list(map(self._sample, items[rows]))
            return samples_body(to_json([x for x, _ in samples]), [rest for _, rest in samples])

        return HeldRows(
            len(items), body, reordered=lambda order: self._whole_samples([items[at] for at in order])
        )

    def join_batch(self, batch: Any, spec: LazySpec) -> Body | HeldRows:
        """For an item of a stream of batches."""
        if not all(isinstance(value, str | None) for value in (self.y, self.weight)):
            raise Invalid("in an iterator of batches, each carries its own labels and weights", field="y")
        if isinstance(batch, tuple):
            return prepared(batch[0], dict(zip(("y", "weight"), batch[1:], strict=False)), spec)
        return self.join(batch, spec)

    def drawn(self, stream: Iterable[Any]) -> Iterator[Sample]:
        """Each `x` is written as JSON at once, since a generator may go on to change it."""
        row = 0
        try:
            for x, rest in map(self._sample, stream) if self.y is None else self._zipped(stream):
                yield to_json(x), rest
                row += 1
        except Invalid as error:
            raise error.at(row=row) from None

    def _zipped(self, rows: Iterable[Any]) -> Iterator[Sample]:
        beside = given(y=self.y, weight=self.weight)
        for name, values in beside.items():
            check_many(name, values)
        for x, y, *weights in zip_longest(rows, *beside.values(), fillvalue=_ENDED):
            weight = weights[0] if weights else None
            if x is _ENDED or y is _ENDED or weight is _ENDED:
                raise Invalid(f"x and {' and '.join(beside)} differ in length", code="wrong_length")
            yield x, (y, weight)

    def _sample(self, item: Any) -> Sample:
        if self.target is not None:
            x = dict(named_values(item) or {})
            weight = None if self.weight is None else _taken_out(x, self.weight)
            return x, (_taken_out(x, self.target), weight)
        if self.weight is not None:
            raise Invalid("whole samples carry their own weights: (x, y, weight)", field="weight")
        if isinstance(item, (tuple, list)) and len(item) in (2, 3) and is_many(item[0]):
            return item[0], (item[1], item[2] if len(item) == 3 else None)
        if _is_whole_sample(item) and _FIELDS.issuperset(item):
            return item["x"], (item.get("y"), item.get("weight"))
        detail = f'a sample is (x, y), (x, y, weight) or {{"x": ..., "y": ...}}, got {shown(item)}'
        raise Invalid(f"{detail}; is y or target missing?", code="wrong_type")


def samples_body(x: bytes, rest: list[tuple[Any, Any]]) -> Body:
    """A list for each field, which the service reads much faster than a list of samples."""
    if not rest:
        return json_body([])
    fields = b'"x":%s,"y":%s' % (x, to_json([y for y, _ in rest]))
    if any(weight is not None for _, weight in rest):
        fields += b',"weight":%s' % to_json([weight for _, weight in rest])
    return Body(b"{%s}" % fields)


def _taken_out(row: dict[str, Any], name: Any) -> Any:
    if not isinstance(name, str) or name not in row:
        raise Invalid(f"the row has no column {shown(name)}", code="missing_column")
    return row.pop(name)


def _is_whole_sample(item: Any) -> bool:
    return isinstance(item, Mapping) and "x" in item
