"""The many shapes in which users hold samples, brought to three: one body, rows, or a stream."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from itertools import zip_longest
from typing import Any

from tricklefit.client.bodies import Body, Rows, json_body
from tricklefit.errors import Invalid, shown

FeatureNames = Callable[[], list[str]]
_ENDED = object()


def is_frame(data: Any) -> bool:
    """A pandas or polars frame, an Arrow table, or a dict of columns."""
    if isinstance(data, Mapping):
        return "x" not in data and any(map(_is_many, data.values()))
    return hasattr(data, "__arrow_c_stream__") and (hasattr(data, "columns") or hasattr(data, "schema"))


def is_stream(data: Any) -> bool:
    return isinstance(data, Iterable) and not isinstance(data, Sized) and not is_frame(data)


def _is_many(value: Any) -> bool:
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) > 0
    )


def prepared(x: Any, beside: dict[str, Any], names: FeatureNames) -> Body | Rows:
    """`beside` holds `y`, `weight` or `id`: a value for each row, or the name of a frame's column."""
    if isinstance(x, Body):
        named = {"target" if name == "y" else name: column for name, column in beside.items()}
        return Body(x.content, x.media_type, {**named, **x.options})
    if not _is_many(x) and not is_frame(x):
        raise Invalid(f"expected rows, a data frame or a Body, got {shown(x)}", code="wrong_type")
    if is_frame(x) or (getattr(x, "ndim", 0) == 2 and x.dtype.kind in "fiub"):
        from tricklefit.client.frames import frame_rows

        return frame_rows(x, beside, names)
    if isinstance(x, Mapping):
        return json_body({"x": x, **beside})
    if hasattr(x, "to_dict") and all(isinstance(name, str) for name in getattr(x, "index", [0])):
        return json_body({"x": x.to_dict(), **beside})
    rows = _listed(x)
    if rows and not _is_many(rows[0]):
        return json_body({"x": rows, **beside})
    columns = {"x": rows} | {name: per_row(name, values, len(rows)) for name, values in beside.items()}

    def body(start: int, stop: int) -> Body:
        part = {name: _listed(values[start:stop]) for name, values in columns.items()}
        # An empty `x` would be read as one row without values.
        return json_body(part if stop > start else [])

    return Rows(len(rows), body)


def samples(data: Any) -> Body | Rows:
    """Whole samples: one dict with `x` and `y`, or a list of such dicts or of tuples."""
    if isinstance(data, Mapping):
        return json_body(sample(data))
    if not _is_many(data):
        raise Invalid(f"expected samples, a data frame or a Body, got {shown(data)}", code="wrong_type")
    items = _listed(data)

    def body(start: int, stop: int) -> Body:
        return json_body([sample(item) for item in items[start:stop]])

    return Rows(len(items), body)


def sample(item: Any) -> Mapping[str, Any]:
    if isinstance(item, tuple | list) and len(item) in (2, 3) and _is_many(item[0]):
        return dict(zip(("x", "y", "weight"), item, strict=False))
    if isinstance(item, Mapping) and "x" in item:
        return item
    detail = f'a sample is (x, y), (x, y, weight) or {{"x": ..., "y": ...}}, got {shown(item)}; is y missing?'
    raise Invalid(detail, code="wrong_type")


def zipped(x: Iterable[Any], beside: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for name, values in beside.items():
        if not _is_many(values):
            raise Invalid(f"expected a value of {name} for each row, got {shown(values)}", field=name)
    for values in zip_longest(x, *beside.values(), fillvalue=_ENDED):
        if any(value is _ENDED for value in values):
            raise Invalid(f"x and {' and '.join(beside)} differ in length", code="wrong_length")
        yield dict(zip(("x", *beside), values, strict=True))


def per_row(name: str, values: Any, count: int) -> Any:
    """The values as a list or a NumPy array, checked to be one for each row."""
    if not _is_many(values):
        raise Invalid(f"expected a value of {name} for each row, got {shown(values)}", field=name)
    if getattr(values, "ndim", 1) == 2 and values.shape[1] == 1:
        values = (values.to_numpy() if hasattr(values, "to_numpy") else values)[:, 0]
    if not hasattr(values, "__array_interface__") or hasattr(values, "to_numpy"):
        values = _listed(values)
    if len(values) != count:
        raise Invalid(f"x has {count} rows and {name} has {len(values)}", code="wrong_length", field=name)
    return values


def _listed(values: Any) -> list[Any]:
    if isinstance(values, list):
        return values
    for method in ("tolist", "to_list", "to_pylist"):
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values)
