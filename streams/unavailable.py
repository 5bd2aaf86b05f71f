"""The offerings that EC2 has just refused, in Redis. It is a cache: nothing waits for it, and nothing fails with it."""

import logging
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any

from redis import RedisError
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from ..schemas.base import InputError, OperationError
from ..schemas.catalog import Offering
from .codecs import now_ms

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 1
_REST_SECONDS = 10


class Unavailable:
    """Keys are PREFIX:unavailable:CAPACITY_TYPE:INSTANCE_TYPE:ZONE.

    A sorted set lists them, since SCAN takes as long as the whole database, and no command names two of them, since a
    sharded Redis would refuse it.
    """

    def __init__(self, redis: Redis | None, prefix: str) -> None:
        self._redis, self._index = redis, f"{prefix}:unavailable"
        self._failed_at = -math.inf

    async def mark(self, offerings: Collection[Offering], until: int) -> bool:
        """Whether Redis took them."""
        names = [":".join(each) for each in offerings]
        return await self._unless_failing(lambda redis: self._write(redis, names, until)) is not None

    async def read(self) -> set[Offering] | None:
        """None if Redis does not answer."""
        found = await self.expiries()
        return None if found is None else set(found)

    async def expiries(self) -> dict[Offering, int] | None:
        """When each entry ends. None if Redis does not answer."""
        return await self._unless_failing(self._read)

    async def prove(self) -> None:
        """Write and read an entry that names no offering. Raises OperationError."""
        if self._redis is None:
            return
        try:
            await self._write(self._redis, ["doctor"], now_ms() + 1000)
            await self._read(self._redis)
        except (RedisError, OSError) as error:
            raise OperationError(str(error)) from error

    async def _write(self, redis: Redis, names: Collection[str], until: int) -> list[Any]:
        now = now_ms()
        async with redis.pipeline(transaction=False) as pipeline:
            for name in names if until > now else ():
                pipeline.set(f"{self._index}:{name}", until, px=until - now)
                pipeline.zadd(self._index, {name: until})
            pipeline.zremrangebyscore(self._index, 0, now)
            return await pipeline.execute()

    async def _read(self, redis: Redis) -> dict[Offering, int]:
        listed: Any = await redis.zrangebyscore(self._index, now_ms(), "+inf")
        names = [each.decode(errors="replace") for each in listed]
        async with redis.pipeline(transaction=False) as pipeline:
            for name in names:
                pipeline.get(f"{self._index}:{name}")
            entries = zip((name.split(":") for name in names), await pipeline.execute(), strict=True)
        whole = ((parts, until) for parts, until in entries if len(parts) == len(Offering._fields))
        return {Offering(*parts): int(until) for parts, until in whole if until and until.isdigit()}

    async def _unless_failing[T](self, call: Callable[[Redis], Awaitable[T]]) -> T | None:
        """A silent Redis would otherwise add its timeouts to every window and every launch."""
        if self._redis is None or time.monotonic() < self._failed_at + _REST_SECONDS:
            return None
        try:
            result = await call(self._redis)
        except (RedisError, OSError) as error:
            if math.isinf(self._failed_at):
                log.warning("going on without Redis: %s", error)
            self._failed_at = time.monotonic()
            # After a failover the old primary keeps its connections, and refuses every write.
            with suppress(RedisError, OSError):
                await self._redis.connection_pool.disconnect(inuse_connections=False)
            return None
        self._failed_at = -math.inf
        return result


@asynccontextmanager
async def open_unavailable(url: str, prefix: str) -> AsyncIterator[Unavailable]:
    if not url:
        yield Unavailable(None, prefix)
        return
    try:
        redis = Redis.from_url(
            url if "://" in url else f"redis://{url}",
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS if url.startswith("rediss:") else _TIMEOUT_SECONDS / 4,
            retry=Retry(NoBackoff(), 1),  # Once, for a connection that went stale.
        )
    except ValueError:
        raise InputError("HEADRACE_REDIS must look like redis://HOST:PORT") from None  # The cause may quote a password.
    async with redis:
        yield Unavailable(redis, prefix)
