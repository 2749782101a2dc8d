"""Number columns, typed or written as text, read into floats."""

import math
import re
from collections.abc import Callable
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tricklefit.batch import Floats
from tricklefit.errors import Invalid, shown
from tricklefit.ingest.columns import Columns, finite
from tricklefit.ingest.tables.amounts import Decimal, is_in_doubt, spelling, unit_of, usual_unit, value_of
from tricklefit.ingest.tables.cells import FLOAT, STRING, map_distinct, rows_where, without
from tricklefit.ingest.tables.faults import Faults
from tricklefit.values import key_of

_CELLS_FOR_A_UNIT = 1000


def are_plain(cells: pa.ChunkedArray, decimal: Decimal | None) -> pa.ChunkedArray:
    """Which trimmed cells are numbers that Arrow can read. The others are left to `value_of`, one at a time."""
    return pc.match_substring_regex(cells, spelling(decimal or ".", grouped=False))


class NumberReader:
    """Reads the number columns of one table, which share one decimal mark. It is asked for only if it is needed."""

    def __init__(
        self,
        cells: dict[str, pa.ChunkedArray],
        columns: Columns,
        decimal: Callable[[], Decimal | None],
        faults: Faults,
    ) -> None:
        self._cells, self._columns, self._decimal, self._faults = cells, columns, decimal, faults

    def features(self, rows: int, ready: pa.Table, dates: dict[str, Floats]) -> Floats:
        """`ready` has, in order, the floats that are not among the cells. `dates` are read already."""
        names = self._columns.numbers
        if not names or not rows:
            return np.empty((rows, len(names)))
        if ready.num_columns < len(names):
            others = {name: self._floats(name, markers=True) for name in names if name in self._cells}
            others |= dict.fromkeys(dates, np.zeros(rows))
            floats = iter(ready.columns)
            ready = pa.Table.from_arrays(
                [others[name] if name in others else next(floats) for name in names], names
            )
        tensor = ready.to_tensor(null_to_nan=True)
        values = self._checked(tensor.to_numpy(), names, markers=True)
        for name, seconds in dates.items():
            values[:, self._columns.places[name]] = seconds
        return values

    def column(self, name: str, *, markers: bool) -> Floats:
        """NaN where a cell is missing. `markers`: whether the model's markers for missing values apply."""
        values = np.array(self._floats(name, markers=markers).to_numpy(), np.float64)
        return self._checked(values[:, None], [name], markers=markers)[:, 0]

    def _checked(self, values: Floats, names: list[str], *, markers: bool) -> Floats:
        if markers and self._columns.missing_numbers:
            # Only finite markers: infinity that is not text is always refused, as it is in JSON.
            for marker in filter(np.isfinite, self._columns.missing_numbers):
                values[values == marker] = np.nan
        if np.isfinite(values).all():
            return values
        # NaN has many bit patterns, and the batch must have the same bits in every format.
        values[np.isnan(values)] = np.nan
        infinite = np.isinf(values)
        for place in np.flatnonzero(infinite.any(axis=0)).tolist():
            self._refuse_infinite(values[:, place], names[place])
        return values

    def _refuse_infinite(self, values: Floats, name: str) -> None:
        self._faults.add(np.flatnonzero(np.isinf(values)), name, lambda row: finite(float(values[row])))

    def _floats(self, name: str, *, markers: bool) -> pa.ChunkedArray:
        cells = self._cells[name]
        if cells.type == FLOAT:
            return cells
        if cells.type != STRING:
            return cells.cast(FLOAT, safe=False)

        decimal, text = self._decimal(), pc.utf8_trim_whitespace(cells)
        missing = self._columns.missing_keys if markers else set()
        text = without(text, missing)
        is_plain = are_plain(text, decimal)
        others = rows_where(pc.invert(is_plain))
        counts = text.take(others).value_counts()[:_CELLS_FOR_A_UNIT].to_pylist() if len(others) else []
        unit = usual_unit(
            {found["values"]: found["counts"] for found in counts}, pc.sum(is_plain).as_py() or 0
        )
        if unit == "%":
            others = rows_where(text.is_valid())

        def other(cell: str) -> float:
            value = math.nan if key_of(cell) in missing else value_of(cell, decimal, unit)
            return _refuse(cell, decimal, unit) if value is None else value

        digits = pc.if_else(is_plain, text, None)
        floats = (pc.replace_substring(digits, ",", ".") if decimal == "," else digits).cast(FLOAT)
        if not len(others):
            return floats
        distinct, places = map_distinct(
            text.take(others), other, math.nan, self._faults.reporter(name, others)
        )
        values = np.array(floats.to_numpy(), np.float64)
        values[others] = np.array(distinct)[places]
        return pa.chunked_array([values])


def doubt(cell: str) -> Invalid:
    detail = f"the decimal mark of {shown(cell)} is in doubt; set the option decimal to '.' or ','"
    return Invalid(detail, code="ambiguous_number")


def _refuse(cell: str, decimal: Decimal | None, unit: str) -> NoReturn:
    its_unit = unit_of(cell)
    if its_unit is not None and value_of(cell, decimal, its_unit) is not None:
        usual = f"are in {shown(unit)}" if unit else "have no unit"
        raise Invalid(
            f"{shown(cell)} is among numbers that {usual}; write all in one unit", code="not_a_number"
        )
    if decimal is None and is_in_doubt(cell):
        raise doubt(cell)
    if its_unit is not None:
        detail = f"{shown(cell)} is not a number with the decimal mark {decimal or '.'!r}"
        raise Invalid(f"{detail}; write all numbers with one mark", code="ambiguous_number")
    fix = f'if it means "missing", create the model with "missing": ["{cell[:40]}"]'
    if re.match(r"[^#]*\d", cell):
        fix = "write it in digits, with a unit at most"
    if re.fullmatch(r"(?i)[+-]?(nan|inf|infinity)", cell):
        raise Invalid(f"{shown(cell)} is not a finite number; {fix}", code="not_finite")
    raise Invalid(f"expected a number, got {shown(cell)}; {fix}", code="not_a_number")
