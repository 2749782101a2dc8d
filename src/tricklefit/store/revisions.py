"""A model's spec as it will be once its queue is learned. Requests are read by that.

Each change of features, classes or challenger stores the next revision, in the step that queues it. Revision 0 is the
spec at creation. Params change without one.
"""

from typing import NamedTuple

import orjson

from tricklefit.core.specs import RULES
from tricklefit.schema import ModelSpec
from tricklefit.store.key_names import ModelRef
from tricklefit.store.redis.connection import Connection
from tricklefit.store.scripts import ModelGone


class Revision(NamedTuple):
    number: int
    spec: ModelSpec
    challenger: ModelSpec | None = None

    def followed_by(self, spec: ModelSpec, challenger: ModelSpec | None) -> "Revision":
        """This one again, if nothing differs that a request is checked against."""
        same = _but_for_params(spec) == _but_for_params(self.spec) and challenger == self.challenger
        return self if same else Revision(self.number + 1, spec, challenger)

    def packed(self) -> bytes:
        return orjson.dumps([spec and spec.model_dump() for spec in (self.spec, self.challenger)])


class Outdated(Exception):
    """A command was checked against a revision that another has since followed. Nothing was queued."""


def _but_for_params(spec: ModelSpec) -> str:
    fixed = {name: value for name, value in spec.params.items() if name in RULES[spec.rule].params.fixed}
    return spec.model_copy(update={"params": fixed}).model_dump_json()


async def latest_number(connection: Connection, ref: ModelRef) -> int:
    return int(await connection.run("HGET", ref.key("meta"), "revision") or 0)


async def read(connection: Connection, ref: ModelRef, number: int) -> Revision:
    found = await connection.run(
        *("HGET", ref.key("revisions"), number) if number else ("GET", ref.key("spec"))
    )
    if found is None:
        raise ModelGone(model_id=ref.id)
    spec, challenger = orjson.loads(found) if number else (orjson.loads(found), None)
    return Revision(number, ModelSpec.from_stored(spec), challenger and ModelSpec.from_stored(challenger))
