"""Follows a machine's temperature from a stream of readings, through gaps and a fan that fails half way."""

import math
import random
from collections.abc import Iterator
from itertools import islice

from tricklefit import Client


def readings() -> Iterator[tuple[dict[str, float | None], float]]:
    """Endless, as a real sensor is."""
    rng = random.Random(0)
    minute = 0
    while True:
        minute += 1
        load = rng.random()
        ambient = 20 + 5 * math.sin(minute / 200)
        heat_per_load = 30 if minute < 5000 else 45
        temperature = ambient + heat_per_load * load + rng.gauss(0, 0.3)
        yield {"load": load, "ambient": None if minute % 500 == 250 else ambient}, temperature


with Client() as client:
    model = client.create("example-sensor", features=["load", "ambient"], task="regression")
    try:
        stream = readings()
        for fan in ("working", "failed"):
            # Without islice, this call would go on learning for as long as the sensor runs.
            model.learn(islice(stream, 4999))
            full_load = model.predict({"load": 1, "ambient": 20}).y
            print(f"fan {fan}: {full_load:.1f} degrees at full load")
    finally:
        model.delete()
