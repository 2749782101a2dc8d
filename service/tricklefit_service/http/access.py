"""Who may do what."""

import asyncio
import hmac
import ipaddress
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from tricklefit.errors import CannotStart, Forbidden, Unauthenticated, Unavailable, shown
from tricklefit.replies import KeyInfo
from tricklefit.schema import Scope
from tricklefit.settings import Settings
from tricklefit.store import api_keys
from tricklefit.store.grouping import Grouper
from tricklefit.store.redis.connection import Connection

_RANKS: dict[Scope, int] = {"predict": 0, "learn": 1, "admin": 2}
_RELOAD_SECONDS = 5


def check_exposure(settings: Settings) -> None:
    try:
        on_loopback = settings.host == "localhost" or ipaddress.ip_address(settings.host).is_loopback
    except ValueError:
        on_loopback = False
    has_key = bool(settings.api_key and settings.api_key.get_secret_value())
    if not (on_loopback or has_key or settings.allow_open):
        raise CannotStart(
            f"on {settings.host or 'every address'}, anybody on the network could use and delete the models. "
            "Set TRICKLEFIT_API_KEY, or accept that with --allow-open (TRICKLEFIT_ALLOW_OPEN=true)"
        )


@dataclass(slots=True)
class Grant:
    scope: Scope
    models: frozenset[str] | None = None
    revoked: bool = False
    """Set in place, so that requests which are under way see it."""

    def covers(self, model: str) -> bool:
        return self.models is None or model in self.models

    def require(self, scope: Scope, model: str | None = None) -> None:
        if _RANKS[self.scope] < _RANKS[scope]:
            raise Forbidden(f"this needs a key with the scope {scope}, and this one has {self.scope}")
        if model is not None and not self.covers(model):
            raise Forbidden(f"this key is not for the model {shown(model)}")

    def require_all_models(self) -> None:
        if self.models is not None:
            raise Forbidden("this needs a key that is not limited to some models")


_EVERYTHING = Grant("admin")


class Access:
    def __init__(self, connection: Connection, settings: Settings) -> None:
        self._connection = connection
        admin_key = settings.api_key.get_secret_value() if settings.api_key else ""
        self._admin_hash = api_keys.hash_of(admin_key.encode()) if admin_key else None
        public = urlsplit(settings.public_url)
        self._public_origin = f"{public.scheme}://{public.netloc}".encode() if public.netloc else None
        names = ("localhost", public.hostname or "", *settings.allowed_hosts.lower().split(","))
        self._host_names = frozenset(name.strip() for name in names if name.strip())
        self._grants: dict[bytes, Grant] | None = None
        self._reloads = Grouper(self._load_keys)

    @property
    def needs_key(self) -> bool:
        return self._admin_hash is not None

    def grant_for(self, headers: dict[bytes, bytes]) -> Grant:
        if self._admin_hash is None:
            self._check_same_site(headers)
            return _EVERYTHING
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer":
            raise Unauthenticated("send an API key as `Authorization: Bearer ...`")
        key_hash = api_keys.hash_of(key.strip())
        if hmac.compare_digest(key_hash, self._admin_hash):
            return _EVERYTHING
        if self._grants is None:
            raise Unavailable("the keys cannot be read from Redis yet")
        if key_hash not in self._grants:
            raise Unauthenticated("the API key is unknown or revoked")
        return self._grants[key_hash]

    def _check_same_site(self, headers: dict[bytes, bytes]) -> None:
        """Without a key, only this keeps a page in the user's browser from using the service."""
        host = headers.get(b"host", b"localhost")
        if not _is_own_host(host, self._host_names):
            raise Forbidden(
                f"without an API key the service does not answer to the name {shown(host.decode('latin-1'))}; "
                "add it to TRICKLEFIT_ALLOWED_HOSTS",
                code="foreign_host",
            )
        origin, site = headers.get(b"origin"), headers.get(b"sec-fetch-site")
        foreign = origin is not None and not self._is_own_origin(origin.lower(), host.lower(), site)
        # Following a link is harmless: a form that posts would carry an origin.
        embedded = site in (b"cross-site", b"same-site") and headers.get(b"sec-fetch-mode") != b"navigate"
        if foreign or embedded:
            raise Forbidden(
                "a page from another origin cannot use the service; behind a proxy, set TRICKLEFIT_PUBLIC_URL",
                code="foreign_origin",
            )

    def _is_own_origin(self, origin: bytes, host: bytes, site: bytes | None) -> bool:
        address = origin.partition(b"://")[2]
        if address == host or origin == self._public_origin:
            return True
        # A proxy has replaced the Host. The browser vouches that the page asked its own origin, which
        # therefore takes the check that the Host would have got.
        return site == b"same-origin" and _is_own_host(address, self._host_names)

    async def reload(self) -> None:
        if self.needs_key:
            with suppress(Unavailable):
                await self._reloads.submit(None)

    async def keep_reloading(self) -> None:
        """In case the message about a revoked key is lost."""
        while True:
            await asyncio.sleep(_RELOAD_SECONDS)
            await self.reload()

    async def _load_keys(self, asks: list[None]) -> list[None]:
        stored = await api_keys.by_hash(self._connection)
        known = self._grants or {}
        self._grants = {key_hash: known.pop(key_hash, _grant_of(info)) for key_hash, info in stored.items()}
        for grant in known.values():
            grant.revoked = True
        return asks


def _grant_of(info: KeyInfo) -> Grant:
    return Grant(info.scope, None if info.models is None else frozenset(info.models))


@lru_cache(maxsize=64)
def _is_own_host(header: bytes, names: frozenset[str]) -> bool:
    """A foreign page can point a name of its own at this machine, but not an address."""
    try:
        host = urlsplit("//" + header.decode("latin-1")).hostname or ""
        return host in names or ipaddress.ip_address(host) is not None
    except ValueError:
        return False
