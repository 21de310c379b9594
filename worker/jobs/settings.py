"""Every setting, read from `EMSERVICE_*` environment variables."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import unquote

from pydantic import (
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict
from standardwebhooks.webhooks import EmptyWebhookSecretError, Webhook

from emcore.machine import memory_limit
from worker.jobs.errors import LimitError, StartupError
from worker.jobs.webhook_urls import Address, allowed_list

DEFAULT_OWNER = "default"
KIB, MIB, GIB = 2**10, 2**20, 2**30
#: What the service's idle processes take together, with their libraries and kernels.
IDLE_BYTES = 512 * MIB
#: The part of a worker's memory that long jobs may take. The rest keeps the short lane moving.
LONG_JOBS_SHARE = 0.9
#: What one owner may have in Redis, unless `max_stored_bytes` is set.
REDIS_BYTES = 8 * GIB

_KEY = re.compile(r"(?:(?P<owner>[\w.@-]{1,64}):)??(?P<secret>[!-9;-~]+)(?P<read>:read)?", re.ASCII)


class ApiKey(NamedTuple):
    owner: str
    secret: SecretStr
    read_only: bool


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _spare(memory_bytes: int) -> int:
    return max(memory_bytes - IDLE_BYTES, memory_bytes // 4)


def _share(fraction: float, at_most: float) -> Callable[[dict[str, Any]], ByteSize]:
    """A default that is this fraction of the memory left for work."""
    return lambda given: ByteSize(min(fraction * _spare(given["memory_bytes"]), at_most))


def _request_memory(given: dict[str, Any]) -> ByteSize:
    return _share(1 / 3, at_most=given["max_job_memory_bytes"])(given)


def _upload_bytes(given: dict[str, Any]) -> ByteSize:
    return _share(1 / 4, at_most=16 * GIB if given["storage_url"] else 2 * GIB)(given)


def _stored_bytes(given: dict[str, Any]) -> ByteSize:
    return ByteSize(256 * GIB if given["storage_url"] else REDIS_BYTES)


def _rows(given: dict[str, Any]) -> int:
    return 2_000_000_000 if given["storage_url"] or given["sources_url"] else 50_000_000


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EMSERVICE_", env_ignore_empty=True, frozen=True)

    redis_url: SecretStr | None = None
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,64}$")] = "emservice"
    data_dir: Path = Path("~/.local/share/emservice")
    storage_url: SecretStr | None = None
    sources_url: SecretStr | None = None
    dask_address: str | None = None
    api_keys: Annotated[list[ApiKey], NoDecode] = []
    cors_origins: Annotated[list[str], NoDecode] = []
    webhook_urls: Annotated[list[Address], NoDecode] = []
    webhook_secret: SecretStr | None = None
    root_path: Annotated[str, Field(pattern=r"^(/[A-Za-z0-9_~-][A-Za-z0-9_.~-]*)*$")] = ""
    log_level: Annotated[str, Field(pattern=r"(?i)^(debug|info|warning|error)$")] = "info"

    threads: PositiveInt | None = None
    memory_bytes: ByteSize = Field(default_factory=lambda: ByteSize(memory_limit()))
    lease_seconds: Annotated[float, Field(ge=0.5)] = 10
    checkpoint_seconds: PositiveFloat = 1
    max_attempts: PositiveInt = 3
    retention_seconds: PositiveFloat | None = None
    cache_bytes: ByteSize = Field(default_factory=_share(1 / 64, at_most=256 * MIB))
    disk_cache_bytes: ByteSize = ByteSize(8 * GIB)

    max_body_bytes: ByteSize = ByteSize(16 * MIB)
    max_spec_bytes: ByteSize = ByteSize(256 * KIB)
    max_upload_bytes: ByteSize = Field(default_factory=_upload_bytes)
    max_rows: PositiveInt = Field(default_factory=_rows)
    max_columns: PositiveInt = 10_000
    max_components: PositiveInt = 1_000
    max_terms: PositiveInt = 20_000
    max_candidates: PositiveInt = 200
    max_forecast_steps: PositiveInt = 10_000
    max_queued_jobs: PositiveInt = 10_000
    max_stored_bytes: ByteSize = Field(default_factory=_stored_bytes)
    max_job_memory_bytes: ByteSize = Field(default_factory=_share(1 / 2, at_most=8 * GIB))
    max_result_bytes: ByteSize = ByteSize(256 * MIB)
    max_request_memory_bytes: ByteSize = Field(default_factory=_request_memory)
    max_request_seconds: PositiveFloat = 300
    max_slow_requests: PositiveInt = 32
    max_progress_items: Annotated[int, Field(ge=100)] = 20_000
    max_wait_seconds: PositiveFloat = 300

    @field_validator("api_keys", mode="before")
    @classmethod
    def _parse_keys(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        keys: dict[str, ApiKey] = {}
        for position, item in enumerate(_items(given), 1):
            match = _KEY.fullmatch(item)
            if not match:
                raise ValueError(
                    f"entry {position} is not SECRET, OWNER:SECRET or OWNER:SECRET:read "
                    "(a secret is printable ASCII without spaces, commas or colons)"
                )
            if match["secret"] in keys:
                raise ValueError(f"entry {position} repeats the secret of an earlier one")
            owner = match["owner"] or DEFAULT_OWNER
            keys[match["secret"]] = ApiKey(owner, SecretStr(match["secret"]), bool(match["read"]))
        return list(keys.values())

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _parse_origins(cls, given: Any) -> Any:
        return [origin.rstrip("/") for origin in _items(given)] if isinstance(given, str) else given

    @field_validator("webhook_urls", mode="before")
    @classmethod
    def _parse_webhook_urls(cls, given: Any) -> Any:
        return allowed_list(_items(given)) if isinstance(given, str) else given

    @field_validator("webhook_secret")
    @classmethod
    def _check_webhook_secret(cls, given: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if info.data.get("webhook_urls"):
            try:
                Webhook(given.get_secret_value() if given else "")
            except (ValueError, EmptyWebhookSecretError):
                advice = (
                    'webhooks need a secret, such as the output of `echo "whsec_$(openssl rand -base64 32)"`'
                )
                raise ValueError(advice) from None
        return given

    @field_validator("root_path", mode="before")
    @classmethod
    def _parse_root_path(cls, given: str) -> str:
        return f"/{given.strip('/')}".rstrip("/")

    @field_validator("storage_url", "sources_url")
    @classmethod
    def _parse_place(cls, given: SecretStr | None) -> SecretStr | None:
        """An `s3://` URL as it is, and a folder as its absolute path."""
        url = given.get_secret_value() if given else ""
        if not url or url.startswith("s3://"):
            return given
        if url.startswith("file:///"):
            url = unquote(url.removeprefix("file://"))
        elif "://" in url:
            raise ValueError("expected a folder, or s3://BUCKET/PREFIX")
        return SecretStr(os.path.abspath(os.path.expanduser(url)))

    @property
    def quotas(self) -> dict[str, int]:
        """For the steps: the bytes that an owner may store in all, and of those in Redis."""
        in_redis = self.max_stored_bytes if "max_stored_bytes" in self.model_fields_set else REDIS_BYTES
        return {"max_stored_bytes": int(self.max_stored_bytes), "max_redis_bytes": int(in_redis)}

    @property
    def worker_memory_bytes(self) -> int:
        """What the running jobs of one worker may take together: about half, unless one job may take more."""
        spare = _spare(self.memory_bytes)
        return round(min(max(spare / 2, self.max_job_memory_bytes) / LONG_JOBS_SHARE, spare))

    @property
    def job_memory_bytes(self) -> int:
        """What one job may take here, which is less than the limit on a machine too small for that."""
        return min(self.max_job_memory_bytes, round(LONG_JOBS_SHARE * self.worker_memory_bytes))

    def limit_error(self, setting: str, what: str, *, status: int = 422, pointer: str = "") -> LimitError:
        """The refusal of `what`, naming the limit and the variable that sets it."""
        limit = f"{getattr(self, setting):,}".removesuffix(".0")
        message = f"{what}: the limit is {limit} (EMSERVICE_{setting.upper()})."
        return LimitError(message, status, pointer)

    def enforce(self, setting: str, amount: float, unit: str, pointer: str = "") -> None:
        if amount > getattr(self, setting):
            count = f"{int(amount):,}" if amount < 10**18 else "more than 10^18"
            raise self.limit_error(setting, f"Too many {unit} ({count})", pointer=pointer)


def load_settings() -> Settings:
    """The environment's settings. An error names the variable but not its value, which may be secret."""
    try:
        return Settings()
    except ValidationError as error:
        first = error.errors()[0]
        reason = first["msg"].removeprefix("Value error, ")
        raise StartupError(f"EMSERVICE_{str(first['loc'][0]).upper()}: {reason}.") from None
