"""An operator can set these. Each field is read from the variable TOKMEND_<FIELD>."""

import base64
import ipaddress
import re
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from tokmend.errors import InputError

MIB = 2**20
GIB = 2**30


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


def _check_redis_url(url: SecretStr) -> SecretStr:
    if not url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
        raise ValueError("must begin with redis://, rediss:// or unix://")
    try:
        _ = urlsplit(url.get_secret_value()).port
    except ValueError:  # Its message can quote a part of the password.
        raise ValueError("has a bad port, or a password that needs percent-encoding") from None
    return url


def _check_webhook_secret(secret: SecretStr) -> SecretStr:
    try:
        key = base64.b64decode(secret.get_secret_value().removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < 24:
        raise ValueError("must be whsec_ and 24 or more random bytes in base64")
    return secret


def _check_secret_key(key: SecretStr) -> SecretStr:
    text = key.get_secret_value().strip().replace("+", "-").replace("/", "_")
    if not re.fullmatch(r"[A-Za-z0-9_-]{43}=", text):
        raise ValueError("must be 32 random bytes in base64, as from `openssl rand -base64 32`")
    return SecretStr(text)


AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
CommaSeparated = BeforeValidator(_split_commas)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TOKMEND_", env_ignore_empty=True, allow_inf_nan=False, frozen=True
    )

    redis_url: Annotated[SecretStr, AfterValidator(_check_redis_url)] | None = None
    data_dir: AbsolutePath = Path("~/.local/share/tokmend")
    artifacts_url: str | None = None
    artifact_days: float | None = Field(default=None, gt=0, le=36_500)

    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65_535)
    api_keys: Annotated[tuple[SecretStr, ...], NoDecode, CommaSeparated] = ()
    secret_key: Annotated[SecretStr, AfterValidator(_check_secret_key)] | None = None
    allowed_roots: Annotated[tuple[AbsolutePath, ...], NoDecode, CommaSeparated] = ()

    max_body_bytes: int = Field(default=MIB, gt=0)
    max_upload_bytes: int = Field(default=10 * GIB, gt=0)
    max_batch_jobs: int = Field(default=2_000, gt=0)
    max_queued_jobs: int = Field(default=10_000, gt=0)

    cpu_slots: int = Field(default=2, gt=0)
    gpus_per_slot: int = Field(default=1, gt=0)
    lease_seconds: float = Field(default=30, ge=1)
    stage_deadline_seconds: float = Field(default=12 * 3600, gt=0)
    max_attempts: int = Field(default=3, gt=0)
    max_retries: int = Field(default=20, ge=0)
    retry_seconds: float = Field(default=2, gt=0)
    min_free_disk_bytes: int = Field(default=256 * MIB, ge=0)

    webhook_secret: Annotated[SecretStr, AfterValidator(_check_webhook_secret)] | None = None
    webhook_allow_internal: bool = False

    url: str = "http://127.0.0.1:8000"
    api_key: SecretStr | None = None

    @classmethod
    def load(cls, **flags: object) -> Self:
        """Read the environment's settings, overridden by the flags that are not None."""
        try:
            return cls(**{name: flag for name, flag in flags.items() if flag is not None})  # type: ignore[arg-type]
        except ValidationError as error:
            first = error.errors()[0]
            variable = f"TOKMEND_{str(first['loc'][0]).upper()}"
            reason = first["msg"].removeprefix("Value error, ")
            raise InputError("bad-setting", f"{variable} is not valid: {reason}") from None
