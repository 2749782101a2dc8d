"""The exact check of a fault run."""

from collections.abc import Sequence

import httpx2
import numpy as np

from tests.faults.samples import SPECS
from tests.faults.violation import require
from tests.faults.writers import Acknowledged, LateLabeller
from tests.support.main_job import expect
from tests.support.waiting import wait_until
from tricklefit.core.model import Model
from tricklefit.core.persistence.exporting import import_model


def get(http: httpx2.Client, path: str, **query: object) -> httpx2.Response:
    """Waits out the 503s of a system that is still recovering."""

    def attempt() -> httpx2.Response | None:
        reply = http.get(path, params=query)
        return None if reply.status_code == 503 else reply

    reply = wait_until(attempt, f"{path} answers")
    require(reply.status_code == 200, f"{path}: {reply.content[:500]}")
    return reply


def settled(http: httpx2.Client, name: str) -> dict:
    """The model, once it has nothing left to learn."""

    def read() -> dict | None:
        info = get(http, f"/v1/models/{name}").json()
        require(info["state"] != "damaged", f"{name} is damaged")
        return None if info["backlog"] or info["pending"] else info

    return wait_until(read, f"{name} has learned its queue")


def check_samples(http: httpx2.Client, name: str, acks: Sequence[Acknowledged], damaged: set[int]) -> None:
    """The state equals, bit for bit, a serial replay of all that was acknowledged but `damaged` positions."""
    replay, position = Model(SPECS[name]), 0
    for ack in sorted(acks, key=lambda ack: ack.position):
        positions = range(position + 1, position + ack.samples.count + 1)
        position = positions[-1]
        require(ack.position == position, f"{name}: a write that should end at {position} got {ack.position}")
        replay.learn(ack.samples.as_batch().take(np.flatnonzero([one not in damaged for one in positions])))

    info = settled(http, name)
    counts = {key: info[key] for key in ("position", "accepted", "learned", "skip_reasons")}
    expected = {
        "position": position,
        "accepted": position,
        "learned": position - len(damaged),
        "skip_reasons": {"damaged_entry": len(damaged)} if damaged else {},
    }
    require(counts == expected, f"{name}: expected {expected}, found {counts}")

    require_same_state(get(http, f"/v1/models/{name}/export").content, replay)


def require_same_state(export: bytes, replay: Model) -> None:
    name = replay.spec.name
    stored = import_model(export, name)
    require(stored.classes == replay.classes, f"{name}: the classes differ from the replay's")
    for part, array in replay.state.arrays().items():
        require(stored.state.arrays()[part].tobytes() == array.tobytes(), f"{name}: {part} differs")


def check_late_labels(http: httpx2.Client, labels: dict[str, int]) -> None:
    """Every id was learned once, with its label if that was taken and otherwise with the default."""
    info = settled(http, LateLabeller.SPEC.name)
    counts = info["accepted"], info["learned"], info["expired"]
    expected = len(labels), len(labels), list(labels.values()).count(LateLabeller.DEFAULT)
    require(counts == expected, f"late: expected (accepted, learned, expired) {expected}, found {counts}")

    rows = {"x": [[id_] for id_ in labels]}
    reply = http.post("/v1/models/late/predict", params={"min_position": info["position"]}, json=rows)
    for (id_, label), weight in zip(labels.items(), expect(200, reply)["score"], strict=True):
        require(weight == label / 2, f"late: {id_} has the weight {weight} after the label {label}")
