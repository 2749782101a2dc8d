"""A model's inputs, and the checks on a single value that all body formats share."""

import math
import struct
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tricklefit import limits
from tricklefit.batch import NO_CHARS, Batch, Floats, Layout
from tricklefit.errors import Invalid, shown
from tricklefit.ingest.dates.iso import seconds_of
from tricklefit.schema import ModelSpec
from tricklefit.values import Label, key_of, words_of

_LARGEST_FLOAT = sys.float_info.max


class Columns:
    """Built from a spec whose defaults are filled in. Callers add the row and field to the errors."""

    def __init__(self, spec: ModelSpec, revision: int = 0) -> None:
        self.types = spec.feature_types
        self.numbers = [name for name, kind in self.types.items() if kind in ("number", "datetime")]
        self.datetimes = [name for name in self.numbers if self.types[name] == "datetime"]
        """A batch holds each as a number: the seconds from 1970 to its date and time as written, whatever its zone."""
        self.strings = [name for name, kind in self.types.items() if kind in ("category", "text")]
        self.places = {name: at for names in (self.numbers, self.strings) for at, name in enumerate(names)}
        self.time, self.per = spec.time, spec.per
        self.regression = spec.task == "regression"
        self.classes = spec.classes
        self.match_case, self.key_of = spec.match_case, spec.key_of
        self.private_text, self._former = spec.private_text, spec.former_features
        self.dropped = {name for names in self._former for name in names} - self.types.keys()
        """Callers may still send these."""
        self.optional = self.types.keys() - set(self.types).intersection(*self._former)
        """Added since the model was made, so that a table need not have them."""
        coded = [*spec.classes, *spec.retired_classes] if spec.classes else []
        self.class_codes = {self.key_of(label): code for code, label in enumerate(coded)}
        self._renamed = {self.key_of(old): self.key_of(new) for old, new in spec.renamed_classes.items()}
        self._retired = set(map(self.key_of, spec.retired_classes))
        for old, new in self._renamed.items():
            if new in self.class_codes:
                self.class_codes.setdefault(old, self.class_codes[new])
        numbers, strings = (
            [(name, self.types[name]) for name in names] for names in (self.numbers, self.strings)
        )
        self.layout = Layout(revision, numbers, strings, coded, spec.time)
        self.missing_keys = {key_of(marker) for marker in spec.missing}
        self.missing_categories = set(map(self.key_of, spec.missing))
        self.missing_numbers: set[float] = set()
        for key in self.missing_keys:
            with suppress(ValueError):
                self.missing_numbers.add(float(key))
        self.takes_numbers_as_given = not (self.strings or self.datetimes or self.missing_numbers)
        """Every feature is a number, and no number stands for a missing value."""

    @cached_property
    def lists(self) -> dict[int, list[list[str]]]:
        """By its length, what a list of values has stood for. The present features come first."""
        lists = {len(self.types): [list(self.types)]}
        for names in reversed(self._former):
            if names not in lists.setdefault(len(names), []):
                lists[len(names)].append(names)
        return lists

    @cached_property
    def takes_plain_lists(self) -> bool:
        """A list of as many values as there are features can only mean those."""
        return not self._former or len(self.lists[len(self.types)]) == 1

    def names_for(self, count: int) -> list[str]:
        """What a list of so many values stands for."""
        match self.lists.get(count):
            case [names]:
                return names
            case [one, other, *_]:
                detail = (
                    f"since the features were changed, {count} values could be {shown(one, 200)} "
                    f"or {shown(other, 200)}; send them by name"
                )
                raise Invalid(detail, code="ambiguous_list").at(field="x")
        raise Invalid(f"expected {len(self.types)} values, got {count}", code="wrong_width").at(field="x")

    def batch(
        self, numbers: Floats, lengths: NDArray[np.int32] | None = None, chars: NDArray[np.uint8] = NO_CHARS
    ) -> Batch:
        """Rows in this layout, where the numbers that are declared to mean missing have become NaN."""
        if self.missing_numbers:
            numbers = np.where(np.isin(numbers, list(self.missing_numbers)), np.nan, numbers)
        if lengths is None:
            lengths = np.empty((len(numbers), 0), np.int32)
        return Batch(numbers, lengths, chars, layout=self.layout)

    def class_key(self, label: Label) -> str:
        """The identity of the label's class, which may have been renamed."""
        key = self.key_of(label)
        return self._renamed.get(key, key)

    def class_keys(self, labels: Iterable[Label]) -> list[str]:
        """The same for each, but for those that are retired."""
        return [key for key in map(self.class_key, labels) if key not in self._retired]

    def number(self, value: object) -> float:
        """A number feature's value; NaN if it is missing."""
        if value is None or (isinstance(value, str) and key_of(value) in self.missing_keys):
            return math.nan
        number = finite(value)
        return math.nan if number in self.missing_numbers else number

    def datetime(self, value: object) -> float:
        """A datetime feature's seconds; NaN if it is missing."""
        if value is None or value == "":
            return math.nan
        if self.missing_keys and key_of(scalar(value, "a date")) in self.missing_keys:
            return math.nan
        return seconds_of(value)

    def is_no_label(self, value: Label | None) -> bool:
        """For a table's cell. Where classes can grow, a marker such as `None` may be one of them."""
        key = "" if value is None or value != value else self.key_of(value)
        return not key or (
            key in self.missing_categories and bool(self.classes) and key not in self.class_codes
        )

    def category(self, value: object) -> bytes:
        """A category's identity; empty if it is missing."""
        key = "" if value is None else self.key_of(scalar(value, "a category"))
        return b"" if key in self.missing_categories else _utf8(key, limits.CATEGORY_BYTES, "category")

    def text(self, value: object) -> bytes:
        """A text's words; empty if it is missing."""
        text = "" if value is None else str(scalar(value, "text"))
        _utf8(text, limits.TEXT_BYTES, "text")
        if self.missing_keys and key_of(text) in self.missing_keys:
            return b""
        return words_of(text, masked=self.private_text).encode()


class Targets:
    """Turns one body's labels into `Batch.targets`, and collects `Batch.labels` where classes can grow."""

    __slots__ = ("_codes", "_columns", "_most_labels", "labels")

    def __init__(self, columns: Columns, most_labels: int = limits.CLASSES) -> None:
        self._columns, self._most_labels = columns, most_labels
        self._codes = columns.class_codes or {}
        self.labels: list[Label] = []

    def code(self, value: object) -> float:
        if value is None or value == "":
            raise Invalid("the label is missing", code="missing_label")
        if self._columns.regression:
            number = finite(value)
            if number in self._columns.missing_numbers:
                raise Invalid(f"the label {shown(value)} is declared to mean missing", code="missing_label")
            return number
        label = scalar(value, "a label")
        key = self._columns.key_of(label)
        code = self._codes.get(key)
        if code is not None:
            return code
        if self._columns.classes:
            raise _unknown_label(label, self._columns.classes)
        return self._add(key, label)

    def fill(self, batch: Batch, labels: Sequence[Any]) -> None:
        """Gives the batch its targets. Labels are checked once for each distinct value."""
        if self._columns.regression and not self._columns.missing_numbers:
            batch.targets = floats_of(labels)
            if np.isfinite(batch.targets).all():
                return
        codes = {label: float(self.code(label)) for label in dict.fromkeys(labels)}
        batch.targets = floats_of(list(map(codes.__getitem__, labels)))
        batch.labels = self.labels

    def _add(self, key: str, label: Label) -> int:
        if not key:
            raise Invalid("the label is blank", code="missing_label")
        if len(key) > limits.LABEL_CHARS or (isinstance(label, int) and abs(label) >= 2**63):
            raise Invalid(f"the label {shown(label)} is too long", code="too_long")
        _utf8(key, 4 * limits.LABEL_CHARS, "label")
        if len(self.labels) == self._most_labels:
            raise Invalid(f"a model has at most {limits.CLASSES} classes", code="too_many_classes")
        code = self._codes[key] = len(self.labels)
        self.labels.append(label.strip() if isinstance(label, str) else label)
        return code


def floats_of(values: Sequence[Any]) -> Floats:
    """Raises `TypeError` unless each is a number that fits. NumPy would take text too, and is slower."""
    try:
        return np.frombuffer(bytearray(struct.Struct(f"{len(values)}d").pack(*values)))
    except struct.error:
        raise TypeError("not all are numbers") from None


def finite(value: object) -> float:
    if not isinstance(value, int | float):
        raise Invalid(f"expected a number, got {shown(value)}", code="not_a_number")
    # The comparison is exact even for an integer that no float can hold.
    if -_LARGEST_FLOAT <= value <= _LARGEST_FLOAT:
        return float(value)
    raise Invalid(f"{shown(value)} is not a finite number", code="not_finite")


def scalar(value: object, expected: str) -> Label:
    if isinstance(value, float):
        return finite(value)
    if isinstance(value, int | str):
        return value
    raise Invalid(f"expected {expected}, got {shown(value)}", code="wrong_type")


def sample_weight(value: object) -> float:
    weight = 1.0 if value is None else finite(value)
    if not 0 <= weight <= limits.SAMPLE_WEIGHT:
        raise Invalid(f"a weight is from 0 to {limits.SAMPLE_WEIGHT:g}, got {weight:g}", code="bad_weight")
    return weight


def prediction_id(value: object) -> str:
    """Ids are text; the integer 7 is the id "7"."""
    if isinstance(value, bool) or not isinstance(value, int | str) or value == "":
        raise Invalid(f"an id is text or an integer, got {shown(value)}", code="bad_id")
    text = str(value)
    if len(text) > limits.ID_CHARS:
        raise Invalid(f"an id has at most {limits.ID_CHARS} characters", code="too_long")
    _utf8(text, 4 * limits.ID_CHARS, "id")
    return text


def _utf8(text: str, max_bytes: int, what: str) -> bytes:
    try:
        encoded = text.encode()
    except UnicodeEncodeError:
        raise Invalid(f"the {what} is not valid Unicode", code="wrong_type") from None
    if len(encoded) > max_bytes:
        raise Invalid(f"the {what} has {len(encoded)} bytes; the limit is {max_bytes}", code="too_long")
    return encoded


def _unknown_label(label: Label, classes: Sequence[Label]) -> Invalid:
    detail = f"the label {shown(label)} is not one of the model's classes {shown(classes, 200)}"
    words = {key_of(known).casefold(): known for known in classes if any(map(str.isalpha, key_of(known)))}
    if alike := get_close_matches(key_of(label).casefold()[: limits.LABEL_CHARS], words, 1, 0.75):
        detail += f"; it resembles {shown(words[alike[0]])}, so spell it that way"
    elif len(classes) == 2:
        example = {"0": "[0, 1]", "-1": "[-1, 1]"}.get(key_of(label), "[negative, positive]")
        detail += f'; to use other labels, create the model with "classes": {example}'
    return Invalid(detail, code="unknown_label")
