"""Several requests' replies added up."""

from collections.abc import Iterator
from contextlib import contextmanager

from tricklefit import limits
from tricklefit.errors import TricklefitError
from tricklefit.replies import Accepted, Prediction
from tricklefit.replies.predictions import PER_ROW


def add_accepted(total: Accepted, reply: Accepted) -> None:
    total.accepted += reply.accepted
    total.repeated = (total.repeated or 0) + (reply.repeated or 0) if reply.next_offset is not None else None
    total.next_offset = reply.next_offset
    total.position = max(total.position, reply.position)
    total.warning = reply.warning
    total.ignored_columns = reply.ignored_columns
    total.order = total.order or reply.order
    total.layout = reply.layout
    total.unlabelled = (total.unlabelled or 0) + (reply.unlabelled or 0) or None
    total.passed_over = (total.passed_over or 0) + (reply.passed_over or 0) or None
    if reply.rejected:
        total.rejected = (total.rejected or 0) + reply.rejected
        total.errors = [*(total.errors or []), *(reply.errors or [])][: limits.REPORTED_ROWS]


def add_prediction(total: Prediction, reply: Prediction) -> None:
    """The position stays the first batch's, which every row's prediction includes."""
    for name in PER_ROW:
        if (values := getattr(total, name)) is not None:
            values.extend(getattr(reply, name))
    total.classes = reply.classes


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
