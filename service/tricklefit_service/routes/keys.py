"""API keys."""

from fastapi import Response

from tricklefit.errors import Conflict
from tricklefit.replies import KeyList, NewKey
from tricklefit.replies.system import KeyAccess
from tricklefit.schema import KeyRequest
from tricklefit.store import api_keys
from tricklefit_service.http.messages import Reply
from tricklefit_service.routing import TheGrant, TheService, model_reply, needs, new_router

router = new_router("access")


@router.get("/v1/access", response_model=KeyAccess, openapi_extra=needs("predict"))
async def read_access(grant: TheGrant) -> Reply:
    """What the key of this request may do."""
    return model_reply(KeyAccess(scope=grant.scope, models=sorted(grant.models or ()) or None))


@router.get("/v1/keys", response_model=KeyList, openapi_extra=needs("admin"))
async def list_keys(service: TheService, grant: TheGrant) -> Reply:
    """The keys that were made here, without their secrets."""
    grant.require_all_models()
    stored = await api_keys.by_hash(service.connection)
    return model_reply(KeyList(keys=sorted(stored.values(), key=lambda info: info.created)))


@router.post("/v1/keys", status_code=201, response_model=NewKey, openapi_extra=needs("admin"))
async def create_key(service: TheService, grant: TheGrant, request: KeyRequest) -> Reply:
    """Make a key. Its secret is in this reply and nowhere else."""
    grant.require_all_models()
    if not service.access.needs_key:
        detail = "the service is open, so a key would restrict nobody: start it with TRICKLEFIT_API_KEY first"
        raise Conflict(detail, code="service_is_open")
    key = await api_keys.create(service.connection, request)
    await service.access.reload()
    return model_reply(key, 201)


@router.delete("/v1/keys/{key_id}", status_code=204, openapi_extra=needs("admin"))
async def revoke_key(service: TheService, grant: TheGrant, key_id: str) -> Response:
    """Revoke a key, in every API process."""
    grant.require_all_models()
    await api_keys.revoke(service.connection, key_id)
    await service.access.reload()
    return Response(status_code=204)
