"""The start-up check that a Redis keeps what it acknowledges."""

import logging
from typing import Any

from redis.exceptions import ResponseError

from tricklefit.errors import CannotStart

_REQUIRED = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}

log = logging.getLogger(__name__)


async def check_durability(client: Any, allow_data_loss: bool) -> None:
    try:
        found = await client.config_get(*_REQUIRED)
    except ResponseError:
        wanted = ", ".join(f"{name} {value}" for name, value in _REQUIRED.items())
        log.warning("Redis does not show its settings, so durability is unknown; it needs %s", wanted)
        return
    wrong = [
        f"{name} is {found.get(name)}, not {value}"
        for name, value in _REQUIRED.items()
        if found.get(name) != value
    ]
    if wrong and not allow_data_loss:
        raise CannotStart(
            f"this Redis could lose acknowledged samples: {'; '.join(wrong)}. "
            "Change that, or accept it with --allow-data-loss (TRICKLEFIT_ALLOW_DATA_LOSS=true)"
        )
    if wrong:
        log.warning("this Redis can lose acknowledged samples: %s", "; ".join(wrong))
