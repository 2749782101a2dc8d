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
WAIT_SECONDS, CLICK_DELAY_SECONDS = 1.0, 0.1
VIEWS_PER_TICK, TICK_SECONDS, TICKS = 60, 0.01, 300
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
        for tick in range(TICKS):
            ads = rng.choices(list(CLICK_RATES), k=VIEWS_PER_TICK)
            ids = [f"view-{tick}-{place}" for place in range(VIEWS_PER_TICK)]
            model.predict([{"ad": ad} for ad in ads], id=ids)

            now = time.monotonic()
            for ad, view in zip(ads, ids, strict=True):
                if rng.random() < CLICK_RATES[ad]:
                    on_their_way.append((now + CLICK_DELAY_SECONDS, view))
            clicks = {}
            while on_their_way and on_their_way[0][0] <= now:
                clicks[on_their_way.popleft()[1]] = 1
            model.label(clicks, wait=False)
            time.sleep(TICK_SECONDS)

        model.label({view: 1 for _, view in on_their_way})
        while model.info().pending:
            time.sleep(TICK_SECONDS)
        model.wait()

        predicted = model.predict([{"ad": ad} for ad in CLICK_RATES]).probability
        print(f"true click rate: {fmean(CLICK_RATES.values()):.3f}")
        print(f"mean predicted probability: {fmean(predicted):.3f}")
        for (ad, rate), probability in zip(CLICK_RATES.items(), predicted, strict=True):
            print(f"  {ad}: {probability:.0%}, truly {rate:.0%}")
    finally:
        model.delete()
