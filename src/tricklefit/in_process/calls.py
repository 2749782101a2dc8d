"""A call as the client has shaped it, read with the checks and the errors that a service would give."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import orjson
from pydantic import BaseModel, ValidationError

from tricklefit.batch import Parsed
from tricklefit.errors import from_validation
from tricklefit.ingest.bodies import RowOptions, read_rows
from tricklefit.ingest.columns import Columns
from tricklefit.ingest.cutting import Body

Shape = TypeVar("Shape", bound=BaseModel)
Fields = dict[str, Any]

NO_BODY = Body(b"{}")


class Call(NamedTuple):
    body: Body = NO_BODY
    query: Mapping[str, Any] = {}
    key: str | None = None
    """An idempotency key that the user gave."""
    item: str = ""
    """The snapshot or the fit that the call is about."""

    def options(self, shape: type[Shape]) -> Shape:
        """Values are read from their text, as in a URL, so that the same ones are taken and refused."""
        given = {**self.query, **self.body.options}
        texts = tuple((name, str(value)) for name, value in given.items() if value is not None)
        return _options(shape, texts)  # type: ignore[return-value]

    def document(self, shape: type[Shape]) -> Shape:
        return validated(shape, orjson.loads(self.body.content), ("body",))

    def rows(self, columns: Columns, options: RowOptions) -> Parsed:
        return read_rows(self.body.content, self.body.media_type, columns, options)


@lru_cache(256)
def _options(shape: type[BaseModel], texts: tuple[tuple[str, str], ...]) -> BaseModel:
    return validated(shape, dict(texts))


def validated(shape: type[Shape], fields: object, whole: tuple[str, ...] = ()) -> Shape:
    """`whole` is the place of a fault that lies in no one field."""
    try:
        return shape.model_validate(fields)
    except ValidationError as error:
        raise from_validation([fault | {"loc": fault["loc"] or whole} for fault in error.errors()]) from None
