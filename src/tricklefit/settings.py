"""Server settings. Each is also the environment variable TRICKLEFIT_<NAME>."""

from pydantic import Field, SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict

from tricklefit.limits import MIB


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TRICKLEFIT_", env_ignore_empty=True, hide_input_in_errors=True
    )

    redis_url: str = Field("redis://127.0.0.1:6379", repr=False)
    allow_data_loss: bool = False

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    processes: int = Field(1, ge=1)
    api_key: SecretStr | None = None
    allow_open: bool = False
    allowed_hosts: str = ""

    max_body_bytes: int = Field(64 * MIB, ge=1)
    max_backlog_bytes: int = Field(256 * MIB, ge=1)
    max_pending: int = Field(2_000_000, ge=1)
    max_pending_bytes: int = Field(1024 * MIB, ge=1)
    cache_bytes: int = Field(1024 * MIB, ge=1)

    lease_seconds: float = Field(6, ge=0.2)
    snapshot_seconds: float = Field(300, gt=0)
    snapshot_bytes: int = Field(256 * MIB, ge=0)

    log_level: str = "INFO"
