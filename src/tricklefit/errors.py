"""One tree of errors, raised by the service and raised again by the client."""

from typing import Any


class TricklefitError(Exception):
    """`code` is stable and meant for programs; `where` locates the fault (row, field, line, ...)."""

    code = "error"

    def __init__(self, detail: str, *, code: str | None = None, **where: Any) -> None:
        super().__init__(detail)
        self.detail = detail
        self.code = code or self.code
        self.where = {key: value for key, value in where.items() if value is not None}


class Malformed(TricklefitError):
    """The body cannot be parsed at all."""

    code = "malformed_body"


class Invalid(TricklefitError):
    """The input parses, but a value in it is wrong."""

    code = "invalid"


class UnsupportedFormat(TricklefitError):
    code = "unsupported_format"


class TooLarge(TricklefitError):
    code = "too_large"


class TimedOut(TricklefitError):
    """The sender stalled, or the position waited for was not reached."""

    code = "timed_out"


class NotFound(TricklefitError):
    code = "not_found"


class Conflict(TricklefitError):
    code = "conflict"


class Unauthenticated(TricklefitError):
    code = "unauthenticated"


class Forbidden(TricklefitError):
    code = "forbidden"


class Overloaded(TricklefitError):
    """Nothing was queued; the same request will work later."""

    code = "overloaded"


class Unavailable(TricklefitError):
    """Redis or the service did not answer. A write may have landed: repeat it with its idempotency key."""

    code = "unavailable"


class Damaged(TricklefitError):
    """Stored bytes fail their checksum or contradict themselves."""

    code = "damaged"


class CannotStart(TricklefitError):
    """The settings or the machine do not let a server start safely."""

    code = "cannot_start"


def shown(value: object, limit: int = 60) -> str:
    """A user's value, quoted and cut to a length that suits a message."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}..."
