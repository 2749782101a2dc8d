"""What a valid JSON sample is. Whatever a short cut in by_column.py does not take is checked here, value by value."""

import json
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import orjson

from tricklefit import limits
from tricklefit.batch import Batch, Parsed
from tricklefit.errors import Invalid, Malformed, TooLarge, TricklefitError, shown
from tricklefit.ingest.columns import Columns, Targets, prediction_id, sample_weight
from tricklefit.ingest.json import by_column
from tricklefit.ingest.json.by_column import Fields, is_sparse

_LABELLED_FIELDS = frozenset(("x", "y", "weight"))
_UNLABELLED_FIELDS = frozenset(("x", "id"))
_MISSING, _ONE, _EMPTY = array("d", [np.nan]), array("d", [1]), array("i", [0])


def load(text: bytes, offset: int = 0) -> tuple[Any, bool]:
    """The document, and whether all its numbers are known to be finite."""
    try:
        return orjson.loads(text), True
    except orjson.JSONDecodeError as error:
        fault = error.msg, offset + error.pos
    try:
        # This parser takes NaN and 1e999, so that their row and field can be named.
        return json.loads(text), False
    except (ValueError, RecursionError):
        raise (malformed(*fault) if text.strip() else Malformed("the body is empty")) from None


def malformed(reason: str, place: int) -> Malformed:
    return Malformed(f"not valid JSON: {reason} at character {place + 1}")


def check_fields(sample: object, allowed: frozenset[str]) -> dict[str, Any]:
    if type(sample) is not dict:
        fields = ", ".join(sorted(allowed))
        raise Invalid(f"expected an object with the fields {fields}, got {shown(sample)}", code="wrong_type")
    if not sample.keys() <= allowed:
        field = min(sample.keys() - allowed)[: limits.NAME_CHARS]
        detail = f"no such field here; there are {', '.join(sorted(allowed))}"
        raise Invalid(detail, code="unknown_field").at(field=field)
    return sample


class RowCollector:
    """Gathers good rows. A bad row leaves nothing behind, and raises unless rows may be skipped."""

    __slots__ = (
        "_chars", "_codes", "_errors", "_first_row", "_ids", "_left_out", "_lengths", "_numbers", "_rejected",
        "_rows", "_skip", "_weights", "columns", "targets",
    )  # fmt: skip

    def __init__(self, columns: Columns, *, labelled: bool, skip: bool = False, first_row: int = 0) -> None:
        self.columns, self._skip, self._first_row = columns, skip, first_row
        self.targets = Targets(columns) if labelled else None
        self._rows = self._rejected = 0
        self._numbers, self._codes, self._weights = array("d"), array("d"), array("d")
        self._lengths, self._chars = array("i"), bytearray()
        self._ids: list[str] = []
        self._errors: list[TricklefitError] = []
        self._left_out = array("i")

    def add(self, sample: object, finite: bool, line: int | None = None) -> None:
        """`finite` says that the sample is known to hold no NaN or infinity."""
        self._check_room(1)
        good_chars = len(self._chars)
        try:
            self._add(check_fields(sample, _LABELLED_FIELDS if self.targets else _UNLABELLED_FIELDS), finite)
        except Invalid as error:
            del self._numbers[self._rows * len(self.columns.numbers) :]
            del self._lengths[self._rows * len(self.columns.strings) :]
            del self._chars[good_chars:]
            self._reject(error, line)

    def add_samples(self, samples: Sequence[Any], finite: bool) -> None:
        self._check_room(len(samples))
        if not (finite and self.add_plain(by_column.read_samples(samples, self.columns, self.targets))):
            for sample in samples:
                self.add(sample, finite)

    def add_lists(self, fields: Fields, finite: bool) -> None:
        self._check_room(len(fields["x"]))
        if not (finite and self.add_plain(by_column.read_lists(fields, self.columns, self.targets))):
            for sample in samples_of(fields):
                self.add(sample, finite)

    def add_lines(self, lines: Sequence[tuple[int, bytes]]) -> None:
        """Each line comes with its number."""
        self._check_room(len(lines))
        texts = [text for _, text in lines]
        if max(map(len, texts), default=0) <= limits.LINE_BYTES:
            with suppress(orjson.JSONDecodeError):
                samples = list(map(orjson.loads, texts))
                if self.add_plain(by_column.read_samples(samples, self.columns, self.targets)):
                    return
        for line, text in lines:
            if len(text) - text.endswith(b"\n") > limits.LINE_BYTES:
                raise long_line(line)
            try:
                sample, finite = load(text)
            except Malformed as error:
                self._reject(error, line)
            else:
                self.add(sample, finite, line)

    def add_plain(self, parsed: Parsed | None) -> bool:
        """Takes what a short cut has read, unless it read nothing or only some rows would have ids."""
        if parsed is None or len(self._ids) != (self._rows if parsed.ids else 0):
            return False
        batch = parsed.batch
        self._numbers.frombytes(batch.numbers.reshape(-1).view(np.uint8).data)
        self._lengths.frombytes(batch.lengths.tobytes())
        self._chars += batch.chars.data
        if batch.targets is not None:
            self._codes.frombytes(batch.targets.tobytes())
        self._ids += parsed.ids or ()
        self._rows += len(batch)
        self._check_room(0)
        return True

    def batch(self) -> Batch:
        rows, columns = self._rows, self.columns
        numbers = np.ndarray((rows, len(columns.numbers)), np.float64, self._numbers)
        lengths = np.ndarray((rows, len(columns.strings)), np.int32, self._lengths)
        batch = Batch(numbers, lengths, np.frombuffer(self._chars, np.uint8), layout=columns.layout)
        if self.targets:
            batch.targets, batch.labels = np.frombuffer(self._codes), self.targets.labels
        if self._weights:
            self._fill_weights()
            batch.weights = np.frombuffer(self._weights)
        return batch

    def parsed(self, *, single: bool = False) -> Parsed:
        return Parsed(
            self.batch(), single, self._ids or None, (), self._rejected, self._errors, left_out=self._left_out
        )

    def _check_room(self, more: int) -> None:
        """An absent feature takes no room in the body, but eight bytes once it is read."""
        width = len(self.columns.types)
        if 8 * width * (self._rows + self._rejected + more) > limits.DECODED_BYTES:
            most = limits.DECODED_BYTES // (8 * width)
            raise TooLarge(f"a request has at most {most} rows of {width} features: send smaller batches")
        if len(self._chars) > limits.DECODED_BYTES:
            raise TooLarge(f"the text takes more than {limits.DECODED_BYTES} bytes: send smaller batches")
        check_id_count(len(self._ids))

    def _reject(self, error: TricklefitError, line: int | None) -> None:
        if not self._skip or len(self._errors) < limits.REPORTED_ROWS:
            error = error.at(line=line, row=self._first_row + self._rows + self._rejected)
            if not self._skip:
                raise error from None
            self._errors.append(error)
        self._left_out.append(self._rows + self._rejected)
        self._rejected += 1

    def _fill_weights(self) -> None:
        self._weights += _ONE * (self._rows - len(self._weights))

    def _add(self, sample: dict[str, Any], finite: bool) -> None:
        self._add_features(sample.get("x"), finite)
        field = "weight"
        try:
            if self.targets:
                weight = sample_weight(sample["weight"]) if "weight" in sample else 1.0
                # Last, since a new label is remembered.
                field = "y"
                self._codes.append(self.targets.code(sample.get("y")))
                if weight != 1:
                    self._fill_weights()
                    self._weights.append(weight)
            elif self._ids or "id" in sample:
                field = "id"
                if len(self._ids) != self._rows or "id" not in sample:
                    raise Invalid("give an id for every row, or for none", code="bad_id")
                self._ids.append(prediction_id(sample["id"]))
        except Invalid as error:
            raise error.at(field=field) from None
        self._rows += 1

    def _add_features(self, x: Any, finite: bool) -> None:
        columns, types = self.columns, self.columns.types
        if finite and (numbers := by_column.plain_numbers(x, columns)):
            return self._numbers.extend(numbers)
        if type(x) is list and not (len(x) == len(types) and columns.takes_plain_lists):
            x = dict(zip(columns.names_for(len(x)), x, strict=True))
        if type(x) is dict:
            if not x.keys() <= types.keys():
                if unknown := x.keys() - types.keys() - columns.dropped:
                    detail = f"the model has no such feature; it has {shown(list(types)[:20], 200)}"
                    raise Invalid(detail, code="unknown_feature").at(field=min(unknown)[: limits.NAME_CHARS])
                x = {name: value for name, value in x.items() if name in types}
            if is_sparse(len(x), columns):
                return self._add_values(x.items())
            x = list(map(x.get, types))
        elif type(x) is not list:
            detail = f"expected the features as a list or an object, got {shown(x)}"
            raise Invalid(detail, code="wrong_type").at(field="x")
        self._add_values(zip(types, x, strict=True))

    def _add_values(self, values: Iterable[tuple[str, Any]]) -> None:
        """A feature that is not named is missing."""
        columns, first_number, first_cell = self.columns, len(self._numbers), len(self._lengths)
        self._numbers += _MISSING * len(columns.numbers)
        self._lengths += _EMPTY * len(columns.strings)
        cells = {}
        for name, value in values:
            kind, place = columns.types[name], columns.places[name]
            try:
                if kind == "number":
                    self._numbers[first_number + place] = columns.number(value)
                elif kind == "datetime":
                    self._numbers[first_number + place] = columns.datetime(value)
                else:
                    cells[place] = columns.category(value) if kind == "category" else columns.text(value)
            except Invalid as error:
                raise error.at(field=name) from None
        for place in sorted(cells):
            self._lengths[first_cell + place] = len(cells[place])
            self._chars += cells[place]


def long_line(line: int) -> TooLarge:
    detail = f"a line has at most {limits.LINE_BYTES // limits.MIB} MiB"
    return TooLarge(detail, code="line_too_long").at(line=line)


def check_id_count(count: int) -> None:
    if count > limits.IDS_PER_REQUEST:
        raise TooLarge(f"a request has at most {limits.IDS_PER_REQUEST} ids: send smaller batches")


def check_lists(document: dict[str, Any], leading: str) -> Fields:
    """An object with a list for each field, all as long as `leading`. One weight stands for every row."""
    count = len(document[leading])
    if type(document.get("weight", [])) is not list:
        document = document | {"weight": [document["weight"]] * count}
    for field, values in document.items():
        if type(values) is not list or len(values) != count:
            got = f"{len(values)} items for {count}" if type(values) is list else shown(values)
            raise wrong_length(field, leading, got)
    return document


def wrong_length(field: str, leading: str, got: str) -> Invalid:
    detail = f"expected a list with as many items as {leading}, got {got}"
    return Invalid(detail, code="wrong_length").at(field=field[: limits.NAME_CHARS])


def samples_of(fields: Fields) -> Iterable[dict[str, Any]]:
    return (dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True))
