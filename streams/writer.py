"""Writing to topics, and waiting until the brokers have it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaProducer
from aiokafka.structs import RecordMetadata

from ..schemas.events import DeadLetter
from ..schemas.settings import Bus
from . import topics
from .codecs import Message, encode, now_ms
from .connection import client_options
from .errors import calling, running
from .reader import Entry

log = logging.getLogger(__name__)


class Writer:
    def __init__(self, bus: Bus, producer: AIOKafkaProducer, fenced: bool) -> None:
        self._bus, self._producer, self._fenced = bus, producer, fenced

    async def write(self, messages: Iterable[Message]) -> list[int]:
        """Returns their offsets. A fenced writer writes all of them or none, and is of no use after a failure."""
        if not (messages := list(messages)):
            return []
        async with calling(self._bus):
            if self._fenced:
                await self._producer.begin_transaction()
            sent = [await self._send(each) for each in messages]
            written = await asyncio.gather(*sent)
            if self._fenced:
                await self._producer.commit_transaction()
        return [each.offset for each in written]

    async def _send(self, message: Message) -> asyncio.Future[RecordMetadata]:
        topic, headers = f"{self._bus.prefix}.{message.topic}", list(message.headers)
        partition = None if message.topic in topics.SHARED else 0
        sent: asyncio.Future[RecordMetadata] = await self._producer.send(
            topic, message.value, message.key.encode(), partition, message.at, headers
        )
        return sent


def dead_letter(topic: str, key: str, error: str, partition: int = -1, offset: int = -1) -> Message:
    log.warning("skipping a record of %s%s: %s", topic, f" at offset {offset}" if offset >= 0 else f" for {key}", error)
    letter = DeadLetter(now_ms(), topic, key, error, partition, offset)
    return Message(topics.DEAD_LETTERS, f"{topic}/{partition}/{offset}", encode(letter))


def dead_letters(entries: Iterable[Entry]) -> list[Message]:
    return [
        dead_letter(
            each.topic, (each.key or b"")[:400].decode(errors="replace"), each.error, each.partition, each.offset
        )
        for each in entries
        if each.error
    ]


@asynccontextmanager
async def writing(bus: Bus, fence: str = "") -> AsyncIterator[Writer]:
    """A `fence` shuts out every earlier writer of that name, and aborts what they had not committed."""
    producer = AIOKafkaProducer(
        **client_options(bus),
        acks="all",
        transactional_id=f"{bus.prefix}.{fence}" if fence else None,
        compression_type="gzip",
        max_batch_size=256 * 1024,
        max_request_size=8 * 2**20,
        retry_backoff_ms=20,
    )
    async with running(bus, producer.start, producer.stop):
        yield Writer(bus, producer, bool(fence))
