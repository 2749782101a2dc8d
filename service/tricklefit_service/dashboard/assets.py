"""The files that the pages load: our own, and the libraries from the Python packages that ship them."""

import gzip
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import xxhash

from tricklefit.errors import NotFound, shown

_OWN = Path(__file__).with_name("static")
_PLOTLY = "lib/plotly.js"
_LIBRARIES = {
    _PLOTLY: ("plotly", "package_data/plotly.min.js"),
    "lib/swagger-ui.js": ("fastapi_swagger", "resources/swagger-ui-bundle.js"),
    "lib/swagger-ui.css": ("fastapi_swagger", "resources/swagger-ui.css"),
}
# Not `mimetypes`, whose answers depend on the machine: browsers refuse a module of the wrong type.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_INLINE_STYLE_ID = re.compile(rb'document\.getElementById\("([0-9a-f]{64})"\)')
_PLACEHOLDERS = b"<!-- placeholders -->"
_LINK = re.compile(rb' (?:href|src)="')


@dataclass(frozen=True)
class Asset:
    content: bytes
    gzipped: bytes
    media_type: str
    etag: str


def find(name: str, from_root: bool = False) -> Asset:
    """`from_root` is for a page whose links start in `static/`, when it is served one level above."""
    path = _paths().get(name)
    if path is None:
        raise NotFound(f"there is no file {shown(name)}")
    return _load(path, path.stat().st_mtime_ns, from_root)


@cache
def _paths() -> dict[str, Path]:
    """Only what is listed here is served, so no request can name a path of its own."""
    own = (path for path in _OWN.rglob("*") if path.suffix in _MEDIA_TYPES)
    libraries = {name: _folder_of(package) / file for name, (package, file) in _LIBRARIES.items()}
    return {path.relative_to(_OWN).as_posix(): path for path in own} | libraries


def _folder_of(package: str) -> Path:
    """Found without importing the package, of which only the data is needed."""
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"the dashboard needs the package {package}", name=package)
    return Path(spec.origin).parent


@lru_cache(maxsize=128)
def _load(path: Path, _modified: int, from_root: bool) -> Asset:
    content = path.read_bytes()
    if path == _OWN / "index.html":
        content = content.replace(_PLACEHOLDERS, _style_placeholders())
    if from_root:
        content = _LINK.sub(rb"\g<0>static/", content)
    etag = f'W/"{xxhash.xxh3_64_hexdigest(content)}"'
    return Asset(content, gzip.compress(content, 4), _MEDIA_TYPES[path.suffix], etag)


def _style_placeholders() -> bytes:
    """Plotly adds an inline style sheet for maps, against the policy, unless an element already has its id."""
    ids = _INLINE_STYLE_ID.findall(_paths()[_PLOTLY].read_bytes())
    return b"".join(b'<template id="%s"></template>' % id_ for id_ in ids)
