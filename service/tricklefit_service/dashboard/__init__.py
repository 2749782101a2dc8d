"""Serves the dashboard and the API reference. Both are static pages that use the public API."""

import asyncio

from fastapi import Response

from tricklefit_service.dashboard import assets
from tricklefit_service.http.messages import Call
from tricklefit_service.routing import TheCall, needs, new_router

router = new_router("dashboard")

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "content-security-policy": _POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    # Always revalidated, so that an upgrade never mixes old and new modules.
    "cache-control": "no-cache",
    "vary": "accept-encoding",
}


@router.get("/", include_in_schema=False, openapi_extra=needs(None))
async def dashboard(call: TheCall) -> Response:
    return await _serve("index.html", call)


@router.get("/docs", include_in_schema=False, openapi_extra=needs("predict"))
async def api_reference(call: TheCall) -> Response:
    return await _serve("docs.html", call, from_root=True)


@router.get("/static/{path:path}", include_in_schema=False, openapi_extra=needs(None))
async def static_file(path: str, call: TheCall) -> Response:
    return await _serve(path, call)


async def _serve(name: str, call: Call, from_root: bool = False) -> Response:
    asset = await asyncio.to_thread(assets.find, name, from_root)
    headers = _HEADERS | {"etag": asset.etag}
    if asset.etag.encode() in call.headers.get(b"if-none-match", b""):
        return Response(status_code=304, headers=headers)
    if b"gzip" in call.headers.get(b"accept-encoding", b""):
        return Response(asset.gzipped, 200, headers | {"content-encoding": "gzip"}, asset.media_type)
    return Response(asset.content, 200, headers, asset.media_type)
