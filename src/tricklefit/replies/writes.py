"""Replies to writes, and what they say about a body."""

from typing import Literal

from pydantic import BaseModel, Field

LabelStatus = Literal["accepted", "corrected", "repeated", "conflict", "unknown", "expired"]


class RejectedRow(BaseModel):
    code: str
    detail: str
    row: int | None = None
    line: int | None = None
    field: str | None = None


class Queued(BaseModel):
    position: int
    warning: str | None = Field(None, description="Why the queue is not moving, if it is not.")


class TableLayout(BaseModel):
    """How a file's text or sheet was taken for a table."""

    format: Literal["csv", "xlsx", "json"] = "csv"
    separator: str | None = None
    header: int | None = Field(None, description="The line with the names; 0 if the columns are numbered.")
    decimal: Literal[".", ","] | None = Field(
        None, description="`/v1/inspect`: the mark that the numbers show."
    )
    sheet: str | None = None
    other_sheets: list[str] | None = None


class BodyNotes(BaseModel):
    layout: TableLayout | None = None
    unlabelled: int | None = Field(None, description="A table's rows that were left out for want of a label.")
    passed_over: int | None = Field(None, description="Lines that are no rows: titles, blank lines, totals.")
    ignored_columns: list[str] | None = None
    rejected: int | None = Field(None, description="With `on_error=skip`: how many rows were left out.")
    errors: list[RejectedRow] | None = Field(None, description="The first of those rows.")
    order: str | None = Field(None, description="Present if the order of the rows is tied to their labels.")


class Accepted(Queued, BodyNotes):
    accepted: int
    repeated: int | None = Field(None, description="With `source`: rows passed over, as taken before.")
    next_offset: int | None = Field(None, description="With `source`: the offset to go on from.")


class LabelResult(BaseModel):
    id: str
    status: LabelStatus
    held: bool | None = Field(None, description="With `unknown`: it waits a few minutes for its prediction.")


class LabelsAccepted(Accepted):
    results: list[LabelResult]
