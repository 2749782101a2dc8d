"""Learns click rates when only the clicks are reported, and late.

Each prediction is kept under an id. A click that arrives in time is joined to it; any other is learned as
"no click" when its time is up.
"""

import random
import time
from collections import deque
from statistics import fmean

from tricklefit import Client

CLICK_RATES = {"shoes": 0.30, "books": 0.20, "tools": 0.10}
WAIT_SECONDS, CLICK_DELAY_SECONDS = 1.0, 0.2
VIEWS_PER_TICK, TICK_SECONDS, TICKS = 60, 0.01, 500
rng = random.Random(0)

with Client() as client:
    model = client.create(
        "example-clicks",
        {"ad": "category"},
        task="binary",
        late_labels={"wait_seconds": WAIT_SECONDS, "default": 0},
    )
    try:
        on_their_way: deque[tuple[float, str]] = deque()
        served: list[float] = []
        for tick in range(TICKS):
            ads = rng.choices(list(CLICK_RATES), k=VIEWS_PER_TICK)
            ids = [f"view-{tick}-{place}" for place in range(VIEWS_PER_TICK)]
            served += model.predict([{"ad": ad} for ad in ads], id=ids).probability

            now = time.monotonic()
            for ad, view in zip(ads, ids, strict=True):
                if rng.random() < CLICK_RATES[ad]:
                    on_their_way.append((now + CLICK_DELAY_SECONDS, view))
            clicks = {}
            while on_their_way and on_their_way[0][0] <= now:
                clicks[on_their_way.popleft()[1]] = 1
            model.label(clicks, wait=False)
            time.sleep(TICK_SECONDS)

        # Judged in mid-stream. The first window brings only clicks; once traffic stops, the last brings only
        # "no click", and the model leans that way until traffic returns.
        print(f"true click rate: {fmean(CLICK_RATES.values()):.3f}")
        print(f"mean predicted probability: {fmean(served[len(served) // 3 :]):.3f}")
    finally:
        model.delete()
