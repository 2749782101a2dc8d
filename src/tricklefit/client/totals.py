"""Several requests' replies added up, with rows counted from the start of the caller's data."""

from collections.abc import Iterator
from contextlib import contextmanager

from tricklefit import limits
from tricklefit.errors import Invalid, TricklefitError
from tricklefit.replies import Accepted, BodyNotes, Prediction, RejectedRow

_PER_ROW = ("y", "score", "probability", "top", "explanation", "interval", "id_status")


def add_accepted(total: Accepted, reply: Accepted) -> None:
    total.accepted += reply.accepted
    total.position = max(total.position, reply.position)
    total.warning = reply.warning
    total.ignored_columns = reply.ignored_columns
    if reply.rejected:
        total.rejected = (total.rejected or 0) + reply.rejected
        total.errors = [*(total.errors or []), *(reply.errors or [])][: limits.REPORTED_ROWS]


def add_prediction(total: Prediction, reply: Prediction) -> None:
    """The position stays the first batch's, which every row's prediction includes."""
    for name in _PER_ROW:
        if (values := getattr(total, name)) is not None:
            values.extend(getattr(reply, name))
    total.classes = reply.classes


def moved_down(error: TricklefitError, rows: int) -> TricklefitError:
    """The error of a batch that `rows` rows came before."""
    if not rows or "row" not in error.where:
        return error
    place = {name: error.where.get(name) for name in ("row", "field")} | {"row": error.where["row"] + rows}
    return type(error)(error.reason, code=error.code).at(**place)


def rejected_row(error: TricklefitError) -> RejectedRow:
    return RejectedRow(code=error.code, detail=error.detail, **error.where)


def errors_in(notes: BodyNotes) -> list[TricklefitError]:
    return [Invalid(**row.model_dump()) for row in notes.errors or []]


@contextmanager
def rows_from(first_row: int) -> Iterator[None]:
    try:
        yield
    except TricklefitError as error:
        if (moved := moved_down(error, first_row)) is error:
            raise
        raise moved from None


@contextmanager
def counting(total: Accepted) -> Iterator[None]:
    """Tells, on an error, how many samples were queued before it."""
    try:
        yield
    except TricklefitError as error:
        error.where["accepted"] = total.accepted
        if total.accepted:
            error.add_note(f"{total.accepted} samples were queued before this error.")
        raise
