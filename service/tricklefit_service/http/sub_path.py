"""The service under a proxy's sub-path, which is the path of the setting `public_url`."""

from urllib.parse import urlsplit

import orjson
from starlette.responses import Response
from starlette.types import Scope

from tricklefit.settings import Settings


def prefix_of(settings: Settings) -> str:
    return urlsplit(settings.public_url).path


def remove_prefix(scope: Scope, prefix: str) -> None:
    """Some proxies take it off and some, like most Kubernetes ingresses, leave it on."""
    if scope["path"].startswith(f"{prefix}/"):
        scope["path"] = scope["path"].removeprefix(prefix)


def add_prefix(reply: Response, prefix: str, has_poll: bool) -> None:
    """To the paths that a reply points to."""
    if location := reply.headers.get("location"):
        reply.headers["location"] = prefix + location
    if has_poll and "poll" in (fields := orjson.loads(reply.body)):
        reply.body = orjson.dumps(fields | {"poll": prefix + fields["poll"]})
        reply.headers["content-length"] = str(len(reply.body))
