"""Server settings. Each is also the environment variable TRICKLEFIT_<NAME>."""

import re

from pydantic import ByteSize, Field, SecretStr, field_validator
from pydantic_core import PydanticUseDefault
from pydantic_settings import BaseSettings, SettingsConfigDict

from tricklefit.limits import MIB

_PUBLIC_URL = re.compile(r"(https?)://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?((?:/[\w.~-]+)*)/?", re.ASCII | re.I)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TRICKLEFIT_", env_ignore_empty=True, hide_input_in_errors=True
    )

    redis_url: str = Field(
        "redis://127.0.0.1:6379", repr=False, description="A single Redis, a cluster or Sentinels."
    )
    allow_data_loss: bool = Field(False, description="Accept a Redis that could lose acknowledged samples.")
    wait_for_replica: bool = Field(
        True, description="Where Redis has replicas, acknowledge a write only once one has it."
    )
    redis_capacity: ByteSize | None = Field(
        None,
        gt=0,
        description="The maxmemory of each Redis server, such as 2gib, where INFO does not tell it.",
    )

    host: str = Field("127.0.0.1", description="The address to listen on. Beyond loopback, set an API key.")
    port: int = Field(8000, ge=0, le=65535, description="The port to listen on.")
    processes: int = Field(1, ge=1, description="API processes that share the port.")
    api_key: SecretStr | None = Field(None, description="The admin key. Once set, every request needs a key.")
    allow_open: bool = Field(False, description="Listen beyond loopback with no API key.")
    allowed_hosts: str = Field("", description="Further host names, comma separated, accepted with no key.")
    public_url: str = Field(
        "", description="Where a proxy offers the service, such as https://example.com/tricklefit."
    )

    max_body_bytes: int = Field(64 * MIB, ge=1, description="The largest request body.")
    max_backlog_bytes: int = Field(256 * MIB, ge=1, description="Queued bytes per model, before 429.")
    max_pending: int = Field(2_000_000, ge=1, description="Predictions per model that await a label.")
    max_pending_bytes: int = Field(1024 * MIB, ge=1, description="The bytes that those may take.")
    cache_bytes: int = Field(1024 * MIB, ge=1, description="Model state that each process keeps in memory.")

    lease_seconds: float = Field(6, ge=0.2, description="How long a silent worker keeps its models.")
    snapshot_seconds: float = Field(300, gt=0, description="The time between automatic snapshots.")
    snapshot_bytes: int = Field(
        256 * MIB, ge=0, description="The budget for automatic snapshots; 0 for none."
    )

    log_level: str = Field("INFO", pattern="(?i)^(debug|info|warning|error)$", description="DEBUG to ERROR.")

    @field_validator("public_url")
    @classmethod
    def _spell_as_a_browser_would(cls, url: str) -> str:
        if not url:
            return url
        if not (match := _PUBLIC_URL.fullmatch(url)):
            raise ValueError("expected a URL like https://example.com/tricklefit")
        scheme, host, port, path = match.groups("")
        if f"{path}/".startswith(("/v1/", "/v2/", "/static/")):
            raise ValueError("the path cannot start with /v1, /v2 or /static, which the service uses itself")
        is_default = (scheme.lower(), port) in (("http", ":80"), ("https", ":443"))
        return f"{scheme}://{host}{'' if is_default else port}".lower() + path

    @field_validator("port", mode="before")
    @classmethod
    def _pass_over_a_service_link(cls, value: object) -> object:
        """Kubernetes sets TRICKLEFIT_PORT=tcp://... in every pod that is beside a Service called tricklefit."""
        if isinstance(value, str) and value.startswith(("tcp://", "udp://", "sctp://")):
            raise PydanticUseDefault
        return value
