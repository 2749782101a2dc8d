"""From a message's bytes to one row of a request. What a valid row is, the service decides."""

import json
from collections.abc import Sequence
from typing import Any

import orjson

from tricklefit import media
from tricklefit.errors import Invalid, Malformed, shown
from tricklefit.ingest.cutting import Body
from tricklefit.ingest.tables.binding import folded


class MessageFormat:
    def __init__(self, target: str | None, *, labels: bool) -> None:
        self.target, self.labels = target, labels
        self.route = "labels" if labels else "samples"
        self.features: Sequence[str] = ()
        self.absent: set[str] = set()
        """Features that some flat record did not have."""

    @property
    def name(self) -> str:
        return self.route if self.target is None else f"{self.route}({folded(self.target)})"

    def row(self, value: bytes | None) -> bytes:
        """Exactly one row, whatever the message holds, since the rows' places stand for their offsets."""
        if value is None:
            raise Malformed("the message is a tombstone", code="tombstone")
        if not value or value.isspace():
            raise Malformed("the message is empty")
        if self.target is None and not self.labels:
            # To JSON the two are alike, but only the first ends a line.
            return value.replace(b"\n", b"\r")
        try:
            return orjson.dumps(self._shaped(orjson.loads(value)))
        except (orjson.JSONDecodeError, orjson.JSONEncodeError):
            return self._unusual_row(value)

    def body(self, rows: Sequence[bytes]) -> Body:
        if self.labels:
            return Body(b"[%s]" % b",".join(rows))
        return Body(b"\n".join(rows), media.NDJSON, {"on_error": "skip"})

    def _unusual_row(self, value: bytes) -> bytes:
        """Python writes a missing number as NaN, which orjson refuses."""
        try:
            document = json.loads(value, parse_constant=lambda word: None if word == "NaN" else float(word))
            return json.dumps(self._shaped(document)).encode()
        except (ValueError, RecursionError) as error:
            raise Malformed(f"not valid JSON: {getattr(error, 'msg', error)}") from None

    def _shaped(self, record: Any) -> Any:
        if self.target is None:
            return record
        if type(record) is not dict:
            raise Invalid(f"expected a flat record, got {shown(record)}", code="wrong_type")
        names = ("id",) if self.labels else self.features
        try:
            values, label = [record[name] for name in names], record[self.target]
        except KeyError:
            *values, label = self._loosely(record, [*names, self.target])
        return {"id": values[0], "y": label} if self.labels else {"x": values, "y": label}

    def _loosely(self, record: dict[str, Any], names: list[str]) -> list[Any]:
        """As in a table, a name may differ in letter case. The last name is the label's."""
        spare = {folded(name): record[name] for name in record.keys() - names}
        absent = [name for name in names if name not in record and folded(name) not in spare]
        if names[-1] in absent or len(absent) == len(names) - 1:
            lacking = shown(names[-1]) if names[-1] in absent else f"field among {shown(absent, 200)}"
            detail = f"the record has no {lacking}; its fields are {shown(list(record), 200)}"
            raise Invalid(detail, code="missing_column")
        self.absent.update(absent)
        return [record[name] if name in record else spare.get(folded(name)) for name in names]
