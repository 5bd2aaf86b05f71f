"""A consumer copies each record into a ConsumerRecord, which takes a tenth of the scheduler's time and adds nothing.

aiokafka has no switch for that, so this reaches into the version that we pin. Other consumers are not affected.
"""

from collections import OrderedDict
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import FetchResult


class _Fetched(OrderedDict[TopicPartition, Any]):
    def __setitem__(self, place: TopicPartition, result: Any) -> None:
        if isinstance(result, FetchResult):
            result._partition_records._consumer_record = lambda _, record: record
        super().__setitem__(place, result)


def leave_records_bare(consumer: AIOKafkaConsumer) -> None:
    """Once it has started. Its records then have an offset, a timestamp, a key and a value, but no topic."""
    consumer._fetcher._records = _Fetched(consumer._fetcher._records)
