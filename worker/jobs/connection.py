"""The connection to Redis, and the Lua steps that are the only way a record changes."""

import hashlib
import logging
import time
from importlib.resources import files
from typing import Any, TypeVar

import redis
from pydantic_core import to_json

from worker.jobs.errors import OUTAGE, StartupError
from worker.jobs.records import Record
from worker.jobs.settings import Settings

log = logging.getLogger(__name__)

CONNECT_SECONDS = 10

AnyRecord = TypeVar("AnyRecord", bound=Record)


def redis_url(settings: Settings) -> str:
    if settings.redis_url is None:
        raise StartupError("Set EMSERVICE_REDIS_URL, or use `emservice serve`, which starts its own Redis.")
    url = settings.redis_url.get_secret_value()
    try:
        redis.connection.parse_url(url)
    except ValueError:
        raise StartupError(
            "EMSERVICE_REDIS_URL must be redis://[:PASSWORD@]HOST[:PORT][/DB], rediss://... or "
            "unix:///PATH, with any special characters of the password percent-encoded."
        ) from None
    return url


class Connection:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.prefix = settings.prefix.removesuffix(":") + ":"
        # Typed loosely because redis-py's annotations cover its asynchronous client too.
        self.redis: Any = redis.Redis.from_url(redis_url(settings), socket_connect_timeout=2)
        sources = {path.name: path.read_text() for path in files("worker.jobs").joinpath("steps").iterdir()}
        common = sources.pop("rights.lua") + sources.pop("common.lua")
        self._steps = {
            name.removesuffix(".lua"): self.redis.register_script(common + source)
            for name, source in sources.items()
        }

    def key(self, *parts: str) -> str:
        return self.prefix + ":".join(parts)

    def step(self, step: str, /, **arguments: Any) -> Any:
        """Run `steps/<step>.lua` atomically. It sees the arguments that are not None as `given.<name>`."""
        flat = [item for pair in arguments.items() if pair[1] is not None for item in pair]
        return self._steps[step](args=["prefix", self.prefix, *flat])

    def records(
        self, index: str, kind: str, model: type[AnyRecord], limit: int, cursor: int | None
    ) -> tuple[list[AnyRecord], int | None]:
        """A page of the records that `index` lists, highest score first, and the cursor of the next."""
        start = "+inf" if cursor is None else f"({cursor}"
        entries = self.redis.zrevrangebyscore(index, start, "-inf", 0, limit + 1, withscores=True)
        pipeline = self.redis.pipeline(transaction=False)
        for record_id, _ in entries[:limit]:
            pipeline.hmget(self.key(kind, record_id.decode()), list(model.model_fields))
        found = [model.decode(values) for values in pipeline.execute() if values[0]]
        return found, int(entries[limit - 1][1]) if len(entries) > limit else None

    def check(self) -> None:
        """Wait for Redis to answer, and refuse one that denies us a right, or could lose jobs."""
        info = self._wait_for_info()
        policy = info.get("maxmemory_policy", "")
        if policy.startswith("allkeys"):
            raise StartupError(
                f"This Redis may evict jobs: its maxmemory-policy is {policy}. Set it to noeviction."
            )
        if not info.get("aof_enabled"):
            log.warning("Redis does not persist every write, so its crash can lose jobs. Set appendonly yes.")
        try:
            for script in self._steps.values():
                self.redis.script_load(script.script)
            self.step("census")  # like every step, it first checks all our rights
        except redis.ResponseError as error:
            raise _refusal(error) from None

    def answers(self) -> bool:
        """Whether Redis is up, and able to write to its disk."""
        try:
            return self.redis.ping()
        except redis.RedisError:
            return False

    def _wait_for_info(self) -> dict[str, Any]:
        deadline = time.monotonic() + CONNECT_SECONDS
        while True:
            try:
                self.redis.ping()
                return self.redis.info()
            except redis.BusyLoadingError:
                pass  # a large store may take minutes to load
            except (redis.AuthenticationError, redis.ResponseError) as error:
                raise _refusal(error) from None
            except OUTAGE as error:
                if time.monotonic() > deadline:
                    raise StartupError(f"Cannot reach the Redis at EMSERVICE_REDIS_URL: {error}") from None
            time.sleep(0.05)


def _refusal(error: redis.RedisError) -> StartupError:
    return StartupError(f"The Redis at EMSERVICE_REDIS_URL refused us: {error}")


def encoded(value: Any) -> bytes:
    """`value` as JSON, the form of every field of a record."""
    return to_json(value, inf_nan_mode="null")


def digest(content: str | bytes) -> str:
    """A short, fixed-length stand-in, so that users' text never becomes part of a key."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:32]
