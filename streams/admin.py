"""Creating the topics, and checking how they are set up."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.client import CoordinationType

from ..schemas.settings import Bus
from . import topics
from .connection import client_options
from .errors import BusError, Fatal, calling, running

log = logging.getLogger(__name__)

_FIXED = ("cleanup.policy", "message.timestamp.type")  # Operators may tune the rest.
_NOT_SETTABLE = (errors.PolicyViolationError, errors.InvalidConfigurationError)

Refusals = dict[str, tuple[type[errors.KafkaError], str]]


class Admin:
    def __init__(self, bus: Bus, client: AIOKafkaAdminClient) -> None:
        self._bus, self._client = bus, client
        self._layouts = {f"{bus.prefix}.{topic}": layout for topic, layout in topics.layouts(bus).items()}

    async def hosts(self) -> list[str]:
        async with calling(self._bus):
            return [each["host"] for each in (await self._client.describe_cluster())["brokers"]]

    async def partitions(self) -> dict[str, list[dict[str, Any]]]:
        """Of our topics that exist. Asking for them by name could make a broker create them, wrongly."""
        async with calling(self._bus):
            described = await self._client.describe_topics()
        return {each["topic"]: each["partitions"] for each in described if each["topic"] in self._layouts}

    async def missing(self) -> list[str]:
        return sorted(self._layouts.keys() - await self.partitions())

    async def create_missing(self) -> bool:
        """Whether we created any. A broker that lags may leave out a topic that exists."""
        if not (missing := await self.missing()):
            return False
        replicas = self._bus.replicas or min(3, len(await self.hosts()))
        refused = await self._create(missing, replicas, topics.safeguards(replicas))
        if managed := {name: message for name, (error, message) in refused.items() if error in _NOT_SETTABLE}:
            log.warning("leaving the topics' durability and size limits to the brokers: %s", min(managed.values()))
            refused = {name: each for name, each in refused.items() if name not in managed}
            refused |= await self._create(managed, replicas, {})
        for name, (error, message) in refused.items():
            if error is not errors.TopicAlreadyExistsError:
                raise (BusError if error.retriable else Fatal)(f"cannot create the topic {name}: {message}")
        async with calling(self._bus):
            while await self.missing():  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        return len(refused) < len(missing)

    async def check_partitions(self) -> None:
        for name, found in (await self.partitions()).items():
            if name.rpartition(".")[2] not in topics.SHARED and len(found) > 1:
                raise Fatal(f"the topic {name} must have 1 partition, and has {len(found)}")

    async def check_settings(self) -> bool:
        """Whether all the topics are there."""
        asked = [ConfigResource(ConfigResourceType.TOPIC, name, dict.fromkeys(_FIXED)) for name in self._layouts]
        async with calling(self._bus):
            found = [each for reply in await self._client.describe_configs(asked) for each in reply.resources]
        for code, _, _, name, entries in found:
            if code == errors.TopicAuthorizationFailedError.errno:
                raise Fatal(f"the ACLs deny DescribeConfigs on the topic {name}")
            for setting, value, *_ in entries:
                if value != (wanted := self._layouts[name].configs[setting]):
                    raise Fatal(f"the topic {name} must have {setting}={wanted}, and has {value}")
        return not any(code for code, *_ in found)

    async def forbidden(self) -> list[str]:
        """Asking for a coordinator is authorized as its use is, and joins or fences nothing."""
        found, prefix = [], self._bus.prefix
        for kind, what in ((CoordinationType.GROUP, "groups"), (CoordinationType.TRANSACTION, "transactional ids")):
            async with calling(self._bus):
                try:
                    await self._client._client.coordinator_lookup(kind, f"{prefix}.scheduler")
                except errors.GroupAuthorizationFailedError, errors.TransactionalIdAuthorizationFailed:
                    found.append(f"the ACLs deny the {what} {prefix}.*")
                except errors.CoordinatorNotAvailableError:
                    pass  # A new cluster elects one on first use.
        return found

    async def _create(self, names: Iterable[str], replicas: int, configs: Mapping[str, str]) -> Refusals:
        layouts = {name: self._layouts[name] for name in names}
        wanted = [NewTopic(name, e.partitions, replicas, None, {**e.configs, **configs}) for name, e in layouts.items()]
        async with calling(self._bus):
            reply = await self._client.create_topics(wanted)
        failed = ((name, errors.for_code(code), message) for name, code, message in reply.topic_errors if code)
        return {name: (error, message or error.__name__) for name, error, message in failed}


@asynccontextmanager
async def administering(bus: Bus) -> AsyncIterator[Admin]:
    client = AIOKafkaAdminClient(**client_options(bus))
    async with running(bus, client.start, client.close):
        yield Admin(bus, client)
