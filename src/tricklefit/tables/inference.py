"""The model that a table calls for."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tricklefit import limits
from tricklefit.errors import Invalid, shown
from tricklefit.replies import InspectedColumn, Inspection
from tricklefit.schema import FeatureType, InspectOptions, Task
from tricklefit.tables.binding import bind
from tricklefit.tables.cells import Budget, is_readable, plain
from tricklefit.tables.csv_source import CsvSource
from tricklefit.tables.guessing import DATES, Guess, filled, guess, look_alikes, markers_among_numbers
from tricklefit.tables.reading import open_table
from tricklefit.values import Label, key_of

_ROWS_SAMPLED, _CELLS_SAMPLED = 5000, 200_000
_NUMBERED_CLASSES = 20
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_NEGATIVE = re.compile(r"(no|n|not|non|false|f|neg|negative|ham|normal|benign|ok|down|-)([ _-].*)?", re.I)


class LabelSurvey:
    """Follows the label column through one table, or through the parts of a long one."""

    def __init__(self) -> None:
        self.rows = 0
        self._runs = 0
        self._last: str | None = None
        self._spellings: dict[str, Label] = {}

    def add(self, values: pa.Array) -> None:
        self.rows += len(values)
        encoded = values.dictionary_encode()
        if len(encoded.dictionary) > 2 * limits.CLASSES:
            encoded = values[: 2 * limits.CLASSES].dictionary_encode()
            self._runs += len(values)
        labels = encoded.dictionary.to_pylist()
        keys = [key_of(label) for label in labels]
        for key, label in zip(keys, labels, strict=True):
            self._spellings.setdefault(key, label)
        if keys:
            places = np.unique(np.array(keys, object), return_inverse=True)[1][encoded.indices.to_numpy()]
            self._runs += int(np.count_nonzero(np.diff(places))) + (keys[0] != self._last)
            self._last = keys[encoded.indices[-1].as_py()]

    @property
    def is_sorted(self) -> bool:
        """Each class comes in one run, or nearly. A classroom table of a few rows keeps its order."""
        classes = len(self._spellings)
        return classes > 1 and self._runs <= 1.25 * classes and self.rows >= 4 * classes

    @property
    def is_settled(self) -> bool:
        """The rows are clearly not sorted by label, so more of them would tell nothing new."""
        classes = len(self._spellings)
        return classes > limits.CLASSES or self._runs > 1.25 * classes + 20

    def task(self, numeric: bool) -> Task:
        keys = set(self._spellings)
        if keys <= {"0", "1"} or keys <= {"-1", "1"}:
            return "binary"
        whole = all(map(_WHOLE.fullmatch, keys))
        if numeric and not (whole and len(keys) <= _NUMBERED_CLASSES and self.rows >= 2 * len(keys)):
            return "regression"
        return "binary" if len(keys) == 2 else "multiclass"

    def two_classes(self) -> list[Label] | None:
        """[negative, positive]"""
        labels = {
            key: int(key) if _WHOLE.fullmatch(key) and str(label).startswith(key) else label
            for key, label in self._spellings.items()
        }
        if len(labels) != 2:
            return [-1, 1] if "-1" in labels else None
        if all(map(_WHOLE.fullmatch, labels)):
            return [labels[key] for key in sorted(labels, key=int)]
        return [labels[key] for key in sorted(labels, key=lambda key: (not _NEGATIVE.fullmatch(key), key))]


class Survey:
    """Columns are judged from the first part of a table, and labels from every part that is added."""

    def __init__(self, body: bytes, media_type: str, options: InspectOptions) -> None:
        self._media_type = media_type
        source = open_table(body, media_type, options, [] if options.target is None else [options.target])
        self._names, self._types = source.names, source.types
        self._untyped = isinstance(source, CsvSource)
        named = [place for place, name in enumerate(self._names) if name]
        if not named:
            raise Invalid("the table has no columns", code="empty_table")
        target = self._names[named[-1]] if options.target is None else options.target
        self._target = bind(self._names, [target], target)[target]
        self._options = options
        places = [place for place in named if is_readable(self._types[place]) or place == self._target]
        table, faults = source.read(places)
        if 2 * faults.count > table.num_rows:
            raise faults.first(1)[0]

        self.rows: int = table.num_rows
        self.labels = LabelSurvey()
        self._add_labels(table.column(places.index(self._target)))
        most = min(_ROWS_SAMPLED, max(50, _CELLS_SAMPLED // len(places)))
        sampled = np.linspace(0, self.rows - 1, min(most, self.rows)).astype(np.intp)
        budget = Budget()
        self._samples: dict[int, pa.Array] = {}
        for place, cells in zip(places, table.columns, strict=True):
            # Bytes that are not text can be neither a feature nor shown.
            with suppress(Invalid):
                self._samples[place] = filled(plain(cells, self._names[place], budget).take(sampled))

    def add(self, body: bytes) -> None:
        """A later part, under the same header."""
        source = open_table(body, self._media_type, self._options, [name for name in self._names if name])
        table, _ = source.read([self._target])
        self.rows += table.num_rows
        self._add_labels(table.column(0))

    def _add_labels(self, cells: pa.ChunkedArray) -> None:
        values = filled(plain(cells, self._names[self._target], Budget()))
        self.labels.add(values.filter(pc.is_finite(values)) if pa.types.is_floating(values.type) else values)

    def inspection(
        self, types: Mapping[str, FeatureType] = {}, ignore: Sequence[str] = (), task: Task | None = None
    ) -> Inspection:
        """The arguments override what is inferred."""
        target = self._names[self._target]
        if not self.rows:
            raise Invalid("the table has a header but no rows", code="empty_table")
        if not self.labels.rows:
            raise Invalid(f"the column {shown(target)} has no labels", code="missing_label", field=target)
        self._refuse_numbers_as_names()
        stated = {place: Guess(types[name]) for name, place in bind(self._names, list(types)).items()}
        stated |= dict.fromkeys(bind(self._names, ignore).values(), Guess(left_out="ignored"))
        stated[self._target] = Guess(left_out="the target")
        guesses = {
            place: stated.get(place) or self._guess(place) for place, name in enumerate(self._names) if name
        }

        target_markers = markers_among_numbers(self._samples[self._target], self._untyped)
        task = task or self.labels.task(numeric=target_markers is not None)
        markers = [marker for found in guesses.values() for marker in found.missing]
        return Inspection(
            columns=[self._described(place, found) for place, found in guesses.items()],
            target=target,
            task=task,
            classes=self.labels.two_classes() if task == "binary" else None,
            missing=sorted({*markers, *((target_markers or ()) if task == "regression" else ())}),
            rows=self.rows,
            sorted_by_label=task != "regression" and self.labels.is_sorted,
        )

    def _guess(self, place: int) -> Guess:
        if place in self._samples:
            return guess(self._names[place], self._samples[place], self._untyped)
        kind = self._types[place]
        return Guess(left_out=DATES if pa.types.is_temporal(kind) else f"values of the type {kind}")

    def _described(self, place: int, found: Guess) -> InspectedColumn:
        examples = self._samples[place].unique()[:3].to_pylist() if place in self._samples else []
        is_keyed = place in self._samples and (found.type == "category" or place == self._target)
        twins = look_alikes(self._samples[place]) if is_keyed else None
        return InspectedColumn(
            name=self._names[place],
            type=found.type,
            left_out=found.left_out,
            examples=[str(value)[:80] for value in examples],
            warning=twins and f"{shown(twins[0])} and {shown(twins[1])} count as different values",
        )

    def _refuse_numbers_as_names(self) -> None:
        names = [name for name in self._names if name]
        counted = names == [str(place) for place in range(len(names))]
        # Names such as wavelengths are numbers too; naming the target says that they are meant.
        if not self._untyped or counted or self._options.target is not None:
            return
        if markers_among_numbers(pa.array(names), untyped=True) is not None:
            detail = f"the first row, {shown(names)}, holds numbers; add a header line, or name the target"
            raise Invalid(detail, code="no_header")
