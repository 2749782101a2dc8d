"""A table of past rows, read whole for a back-test."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tricklefit.batch import Batch, Floats, concatenate
from tricklefit.client.inputs import bodies, prepared
from tricklefit.client.labelled_inputs import Labels
from tricklefit.client.ordering import day_order
from tricklefit.client.shapes import HeldRows, given, is_frame
from tricklefit.errors import Invalid
from tricklefit.in_process.calls import Call
from tricklefit.ingest import cutting
from tricklefit.ingest.columns import Columns
from tricklefit.ingest.cutting import Body
from tricklefit.ingest.places import located, rows_after
from tricklefit.ingest.tables.binding import bind
from tricklefit.schema import DateOrder, FeatureType, LabelledOptions, ModelSpec, PredictOptions


class History:
    def __init__(
        self, x: Any, labels: Labels, spec: ModelSpec, columns: Columns, date_order: DateOrder | None
    ) -> None:
        self._x, self._spec, self._columns, self._date_order = x, spec, columns, date_order
        data = labels.join(x, lambda: spec)
        self.samples, left_out = self._read(data, spec, columns, LabelledOptions)
        """The rows that have a label."""
        self.rows = (
            self._read(self._features(), spec, columns, PredictOptions)[0] if left_out else self.samples
        )
        """All rows."""
        self.labelled: NDArray[np.intp] = np.delete(np.arange(len(self.rows)), left_out)
        """The samples' places among the rows."""
        self.rows = replace(self.rows, targets=None, labels=(), weights=None)

    def times(self, name: str) -> tuple[Floats, FeatureType]:
        columns = self._columns
        if name in columns.numbers:
            return self.rows.numbers[:, columns.places[name]], columns.types[name]
        data = self._features() if is_frame(self._x) else None
        if not isinstance(data, HeldRows):
            raise Invalid("a time that is no feature of the model must be a frame's column").at(field=name)
        kind = data.table.schema.types[bind(data.table.column_names, [name])[name]]
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
        spec = ModelSpec(name="times", features={name: "number" if is_number else "datetime"})
        batch, _ = self._read(data, spec, Columns(spec), PredictOptions)
        return batch.numbers[:, 0], spec.feature_types[name]

    def _features(self) -> Body | HeldRows:
        return prepared(self._x, {}, lambda: self._spec)

    def _read(
        self,
        data: Body | HeldRows,
        spec: ModelSpec,
        columns: Columns,
        shape: type[LabelledOptions | PredictOptions],
    ) -> tuple[Batch, list[int]]:
        """Also gives the places of the rows that were left out for want of a label."""
        query = given(date_order=self._date_order or day_order(data, lambda: spec))
        batches, left_out = [], list[int]()
        for start, body in bodies(data, cutting.BATCH_BYTES):
            call = Call(body, query)
            with located(rows_after(start)):
                parsed = call.rows(columns, call.options(shape))
            batches.append(parsed.batch)
            left_out += (start + int(place) for place in parsed.left_out)
        return concatenate([batch for batch in batches if len(batch)] or batches[:1]), left_out
