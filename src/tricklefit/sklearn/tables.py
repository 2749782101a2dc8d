"""What scikit-learn hands an estimator, as a matrix of numbers or an Arrow table with a model's features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.utils.validation import validate_data

from tricklefit.client.frames import arrow_table
from tricklefit.client.ordering import by_time
from tricklefit.errors import Invalid
from tricklefit.in_process.calls import validated
from tricklefit.ingest.arrow_writing import arrow_body, take_rows
from tricklefit.ingest.inference.survey import Survey
from tricklefit.ingest.order import sampled_rows
from tricklefit.schema import FeatureType, InspectOptions, ModelSpec
from tricklefit.values import Label


def checked(estimator: Any, X: Any, *, reset: bool) -> Any:
    """A frame keeps its columns' own types, which scikit-learn's conversion to one array would lose."""
    if hasattr(X, "columns") and hasattr(X, "shape") and all(X.shape):
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        table = arrow_table(X)
        return table if hasattr(estimator, "feature_names_in_") else table.rename_columns(_numbered(X))
    if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
        # NumPy would turn the numbers beside a string into strings.
        X = np.array(X, object)
    X = validate_data(estimator, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")
    if X.dtype.kind in "fiub":
        return X.astype(np.float64, copy=False)
    return arrow_table(dict(zip(_numbered(X), X.T, strict=True)))


def _numbered(rows: Any) -> list[str]:
    return [f"x{place + 1}" for place in range(rows.shape[1])]


def named(rows: Any, names: list[str]) -> Any:
    """Columns bind by their place, since scikit-learn has compared their names."""
    return rows.rename_columns(names) if isinstance(rows, pa.Table) else rows


def time_order(rows: Any, time: str, types: Mapping[str, FeatureType]) -> NDArray[np.intp]:
    table = rows if isinstance(rows, pa.Table) else pa.table(list(rows.T), list(types))
    order = by_time(table, ModelSpec(name="times", features=dict(types), time=time), None)
    return np.arange(len(rows)) if order is None else np.asarray(order)


def feature_types(rows: Any, given: Mapping[str | int, FeatureType]) -> dict[str, FeatureType]:
    names = rows.column_names if isinstance(rows, pa.Table) else _numbered(rows)
    types: dict[str, FeatureType] = dict.fromkeys(names, "number")
    if isinstance(rows, pa.Table):
        types = {name: _type_of(rows[name]) for name in names}
    for column, kind in given.items():
        if column not in names and column not in range(len(names)):
            raise ValueError(f"features: X has no column {column!r}")
        types[column if isinstance(column, str) else names[column]] = kind
    return types


def _type_of(column: pa.ChunkedArray) -> FeatureType:
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return "datetime"
    if (
        pa.types.is_integer(kind)
        or pa.types.is_floating(kind)
        or pa.types.is_decimal(kind)
        or kind == pa.bool_()
    ):
        return "number"
    return "category" if pa.types.is_dictionary(kind) or not _is_text(column) else "text"


def _is_text(column: pa.ChunkedArray) -> bool:
    """As `tricklefit learn` would judge it."""
    table = take_rows(pa.table({"x": column}), sampled_rows(len(column)))
    body = arrow_body(table.append_column("y", pa.array(np.arange(len(table)) % 2)))
    try:
        found = Survey(body.content, body.media_type, InspectOptions(target="y")).inspection()
    except Invalid:
        return False
    return found.columns[0].type == "text"


def model_labels(classes: NDArray[Any]) -> list[Label]:
    """The classes themselves, so that an export knows them; or their places, if a model could not tell them apart."""
    try:
        spec = validated(ModelSpec, {"name": "labels", "features": 1, "classes": classes.tolist()})
    except Invalid:
        return list(range(len(classes)))
    return list(spec.classes or ())
