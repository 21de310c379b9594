"""Every setting, read from `EMSERVICE_*` environment variables."""

import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import (
    ByteSize,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from worker.jobs.errors import LimitError, StartupError

DEFAULT_OWNER = "default"
KIB, MIB, GIB = 2**10, 2**20, 2**30

_KEY = re.compile(r"(?:(?P<owner>[\w.@-]{1,64}):)??(?P<secret>[!-9;-~]+)(?P<read>:read)?", re.ASCII)


class ApiKey(NamedTuple):
    owner: str
    secret: SecretStr
    read_only: bool


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="EMSERVICE_", env_ignore_empty=True, frozen=True)

    redis_url: SecretStr | None = None
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_.:-]{1,64}$")] = "emservice"
    data_dir: Path = Path("~/.local/share/emservice")
    api_keys: Annotated[list[ApiKey], NoDecode] = []
    cors_origins: Annotated[list[str], NoDecode] = []
    log_level: Annotated[str, Field(pattern=r"(?i)^(debug|info|warning|error)$")] = "info"

    threads: PositiveInt | None = None
    lease_seconds: Annotated[float, Field(ge=0.5)] = 10
    checkpoint_seconds: PositiveFloat = 1
    max_attempts: PositiveInt = 3
    retention_seconds: PositiveFloat | None = None
    cache_bytes: ByteSize = ByteSize(256 * MIB)

    max_body_bytes: ByteSize = ByteSize(16 * MIB)
    max_spec_bytes: ByteSize = ByteSize(256 * KIB)
    max_upload_bytes: ByteSize = ByteSize(2 * GIB)
    max_rows: PositiveInt = 50_000_000
    max_columns: PositiveInt = 10_000
    max_components: PositiveInt = 1_000
    max_terms: PositiveInt = 20_000
    max_candidates: PositiveInt = 200
    max_forecast_steps: PositiveInt = 10_000
    max_queued_jobs: PositiveInt = 10_000
    max_stored_bytes: ByteSize = ByteSize(8 * GIB)
    max_job_memory_bytes: ByteSize = ByteSize(8 * GIB)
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

    def limit_error(self, setting: str, what: str, *, status: int = 422, pointer: str = "") -> LimitError:
        """The refusal of `what`, naming the limit and the variable that sets it."""
        message = f"{what}: the limit is {int(getattr(self, setting)):,} (EMSERVICE_{setting.upper()})."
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
