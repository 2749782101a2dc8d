"""Problems, API keys and readiness."""

from pydantic import BaseModel, ConfigDict, Field

from tricklefit.schema import KeyRequest, Scope


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    model_config = ConfigDict(extra="allow")

    title: str
    status: int
    code: str
    detail: str
    row: int | None = Field(None, description="Counted from 0, among the body's samples.")
    line: int | None = Field(None, description="Counted from 1, in a CSV or NDJSON body.")
    field: str | None = None
    accepted: int | None = Field(None, description="`/stream`: samples queued before the fault.")


class KeyInfo(KeyRequest):
    model_config = ConfigDict(extra="ignore")

    id: str
    created: float


class NewKey(KeyInfo):
    key: str = Field(description="Shown this once; only a hash is stored.")


class KeyList(BaseModel):
    keys: list[KeyInfo]


class KeyAccess(BaseModel):
    scope: Scope = Field(description="`admin` on a service that needs no key.")
    models: list[str] | None = Field(None, description="Present if the key is only for these.")


class Readiness(BaseModel):
    ready: bool
    redis: bool
    compiled: bool
    compiled_share: float | None = Field(None, description="How far a first start has got with that.")
    workers: int
    warning: str | None = Field(
        None, description="What keeps Redis, or one of its shards, from taking writes."
    )
