"""A model whose features, classes and challenger keep changing through a fault run, and its replay."""

import time
from dataclasses import dataclass, field

import httpx2
import numpy as np
import orjson

from tests.faults.verdict import get, require_same_state, settled
from tests.faults.violation import require
from tests.faults.writers import Writer
from tricklefit.core import reports
from tricklefit.core.changes import applying, revising
from tricklefit.core.model import Model
from tricklefit.ingest.bodies import read_rows
from tricklefit.schema import LabelledOptions, ModelChange, ModelSpec

SPEC = ModelSpec(name="changing", rule="linear", task="multiclass", features={"x": "number"})
PATH = f"/v1/models/{SPEC.name}"


@dataclass
class History:
    cycle: int = 0
    """The latest whose feature is known to be added. Callers send that one, even after it is dropped."""
    writes: dict[int, tuple[str, dict]] = field(default_factory=dict)
    """By position: the route and the body."""


class NamedSampleWriter(Writer):
    def __init__(self, urls: list[str], seed: str, history: History) -> None:
        super().__init__(urls, seed)
        self.history = history

    def write(self) -> None:
        # A young model is costly, and its replay no less so.
        time.sleep(0.2)
        cycle, count = self.history.cycle, self.random.randint(4, 20)
        rows = [{"x": self.random.gauss(row % 4, 1)} for row in range(count)]
        for row in rows if cycle else ():
            row[f"extra{cycle}"] = self.random.randint(0, 3)
        body = {
            "x": rows,
            "y": [("kept", f"a{cycle}", f"b{cycle}", f"c{cycle}")[row % 4] for row in range(count)],
        }
        self.history.writes[self.queue(f"{PATH}/samples", lambda: orjson.dumps(body))["position"]] = (
            "samples",
            body,
        )


class Changer(NamedSampleWriter):
    """Every other round it sends samples, so that the classes that it changes exist."""

    STEPS = 7

    def write(self) -> None:
        if self.rounds % 2:
            return super().write()
        cycle, step = self.rounds // 2 // self.STEPS + 1, self.rounds // 2 % self.STEPS
        route, body = [
            ("", {"add_features": {f"extra{cycle}": ("category", "number")[cycle % 2]}}),
            ("", {"rename_classes": {f"a{cycle}": f"renamed{cycle}"}}),
            ("/challenger", {"rule": ("linear", "auto")[cycle % 2]}),
            ("", {"rename_classes": {f"b{cycle}": "kept"}}),
            ("", {"retire_classes": [f"c{cycle}"]}),
            ("", {"drop_features": [f"extra{cycle}"]}),
            ("/promote", {}),
        ][step]
        reply = self.queue(
            f"{PATH}{route}?wait=false", lambda: orjson.dumps(body), method="POST" if route else "PATCH"
        )
        self.history.writes[reply.get("queued_at") or reply["position"]], self.history.cycle = (
            (route, body),
            cycle,
        )


def check_changes(http: httpx2.Client, history: History) -> None:
    replay, position, retired = Model(SPEC), 0, 0
    for last, (route, body) in sorted(history.writes.items()):
        position += len(body["y"]) if route == "samples" else 1
        require(last == position, f"changing: a write that should end at {position} got {last}")
        if route == "samples":
            batch = read_rows(
                orjson.dumps(body), "application/json", replay.plan.columns, LabelledOptions()
            ).batch
            retired += np.isin(body["y"], replay.spec.retired_classes).sum()
            replay.learn(batch)
        elif route == "/challenger":
            replay = applying.challenged(replay, revising.challenger_spec(replay.spec, body))
        elif route == "/promote":
            replay = applying.promoted(replay, position)
        else:
            replay = applying.changed(replay, ModelChange(**body))

    info, compared = settled(http, SPEC.name), reports.challenger(replay)
    found = (
        info["position"],
        info["skip_reasons"],
        info["features"],
        info.get("challenger", {}).get("verdict"),
    )
    expected = (
        position,
        {"retired_class": retired} if retired else {},
        replay.spec.features,
        compared and compared.verdict,
    )
    require(found == expected, f"changing: expected {expected}, found {found}")
    require_same_state(get(http, f"{PATH}/export").content, replay.copy())
