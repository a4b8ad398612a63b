"""What the operator chooses. Every field is also a `MOMENTAP_*` environment variable."""

import ipaddress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from platformdirs import user_data_path
from pydantic import BaseModel, BeforeValidator, Field, PositiveInt, SecretStr, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

MIB = 1 << 20


def _split(value: Any) -> Any:
    return value.lower().replace(",", " ").split() if isinstance(value, str) else value


def _strip(value: Any) -> Any:
    """A header cannot carry the line end that a token read from a file has."""
    return value.strip() if isinstance(value, str) else value


Names = Annotated[list[str], NoDecode, BeforeValidator(_split)]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Limits(BaseModel):
    """What one server accepts."""

    max_message_bytes: PositiveInt = Field(16 * MIB, description="A stream message or an HTTP body.")
    max_snapshot_bytes: PositiveInt = Field(128 * MIB, description="An uploaded snapshot.")
    max_work: PositiveInt = Field(1 << 33, description="Multiply-adds in one message: taps x samples.")
    max_taps: PositiveInt = Field(1 << 18, description="Weights in one filter: taps x inputs x outputs or channels.")
    max_name_length: PositiveInt = Field(128, description="Characters in a filter's name.")
    max_filters: PositiveInt = Field(100_000, description="Filters in the store.")
    max_memory_bytes: PositiveInt = Field(2048 * MIB, description="Live filters, and long messages in progress.")
    max_streams: PositiveInt = Field(1000, description="Open streams.")
    max_viewers: PositiveInt = Field(1000, description="Open event streams.")

    def in_force(self) -> dict[str, int]:
        return self.model_dump(include=set(Limits.model_fields))


class Settings(BaseSettings, Limits):
    model_config = SettingsConfigDict(env_prefix="MOMENTAP_", env_ignore_empty=True, allow_inf_nan=False)

    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8000, ge=0, le=65535)
    store: str = Field(default_factory=lambda: str(user_data_path("momentap") / "filters.db"), repr=False)
    store_password: SecretStr | None = None
    token: Annotated[SecretStr | None, BeforeValidator(_strip)] = None
    allowed_hosts: Names = []
    allowed_origins: Names = []
    tls_certificate: Path | None = None
    tls_key: Path | None = None
    idle_seconds: float = Field(300, gt=0)
    unkept_seconds: float = Field(30, gt=0)
    client_timeout_seconds: float = Field(20, gt=0, le=86400)
    lease_seconds: float = Field(3, ge=0.5, le=3600)
    log_level: Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)] = "info"

    @model_validator(mode="after")
    def _guard_the_network(self) -> Self:
        if not self.token and not is_loopback(self.host):
            raise ValueError(f"listening on {self.host} needs a token: set MOMENTAP_TOKEN to a long secret")
        return self
