"""JSON records that would keep the parser, and so the whole process, busy for seconds."""

import io

import pytest

from tricklefit import limits
from tricklefit.errors import TooLarge
from tricklefit.ingest.tables.unpacking import json_records


def test_too_many_lists_are_refused_in_a_body_but_not_in_a_local_file(monkeypatch):
    monkeypatch.setattr(limits, "LISTS_IN_RECORDS", 3)
    text = b'[{"x": [[], [], []], "y": 1}]'
    with pytest.raises(TooLarge, match="at most 3 lists"):
        next(json_records.rows(io.BytesIO(text), limits.MIB))
    assert next(json_records.rows(io.BytesIO(text), None)) == ["x", "y"]
