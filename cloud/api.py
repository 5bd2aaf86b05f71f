"""Calls to AWS through boto3, with our timeouts, retries and errors."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import boto3
import tenacity
from botocore import xform_name
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, ParamValidationError

from ..schemas.base import InputError
from .errors import CloudError, NotFound, Refused, Throttled, TryLater
from .limiter import Limiter

Json = dict[str, Any]

CONNECTIONS = 32
THROTTLING_CODES = frozenset(
    {"RequestLimitExceeded", "Throttling", "ThrottlingException", "TooManyRequestsException", "RequestThrottled"}
)
_PASSING_CODES = frozenset(
    {
        "RequestTimeout",
        "RequestExpired",
        "ExpiredToken",
        "ExpiredTokenException",
        "ConcurrentModification",
        "IdempotentCallInProgress",  # An earlier sending of the same ClientToken is still launching.
    }
)
_ABSENT_CODES = frozenset(
    {"NoSuchEntity", "InvalidPlacementGroup.Unknown", "QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue"}
)
_THROTTLED_SECONDS_MAX = 60
_ATTEMPTS_MAX = 3

# botocore's own retries draw on a quota that a burst of throttled launches would empty, so `call` retries instead.
_CONFIG = Config(
    connect_timeout=5,
    read_timeout=30,
    max_pool_connections=CONNECTIONS,
    retries={"mode": "standard", "total_max_attempts": 1},
    user_agent_extra="headrace",
)
_PRICING_REGIONS = {"ap": "ap-south-1", "eu": "eu-central-1", "cn": "cn-northwest-1"}


def _has_tried_enough(state: tenacity.RetryCallState) -> bool:
    if state.outcome and isinstance(state.outcome.exception(), Throttled):
        return (state.seconds_since_start or 0) >= _THROTTLED_SECONDS_MAX
    return state.attempt_number >= _ATTEMPTS_MAX


class Api:
    def __init__(self, region: str | None, limiter: Limiter) -> None:
        self.limiter = limiter
        try:
            # boto3 reads only AWS_DEFAULT_REGION, while the AWS CLI and the other SDKs put AWS_REGION first.
            self._session = boto3.Session(region_name=region or os.environ.get("AWS_REGION") or None)
        except BotoCoreError as error:
            raise InputError(str(error)) from error
        if not self._session.region_name:
            raise InputError("no AWS region is set: set AWS_REGION")
        self.region: str = self._session.region_name
        self._clients: dict[str, Any] = {}
        self._lock = threading.Lock()  # Clients are thread-safe, but making one is not.

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type(TryLater),
        wait=tenacity.wait_random_exponential(multiplier=0.2, max=4),
        stop=_has_tried_enough,
        reraise=True,
    )
    def call(self, service: str, action: str, /, **parameters: Any) -> Json:
        if service == "ec2":
            time.sleep(self.limiter.reserve(action))
        try:
            reply: Json = getattr(self._client(service), xform_name(action))(**parameters)
        except ClientError as error:
            translated = _translate(action, error)
            if isinstance(translated, Throttled):
                self.limiter.drain(action)
            raise translated from error
        except ParamValidationError as error:
            raise Refused(action, "InvalidParameter", " ".join(str(error).split())) from error
        except BotoCoreError as error:
            raise TryLater(action, type(error).__name__, str(error)) from error
        return reply

    def items(self, service: str, action: str, field: str, /, **parameters: Any) -> Iterator[Any]:
        """The entries of `field` on every page. Each page is retried on its own."""
        token = "Marker" if service == "iam" else "NextToken"
        while True:
            page = self.call(service, action, **parameters)
            yield from page.get(field, ())
            if not page.get(token):
                return
            parameters[token] = page[token]

    def _client(self, service: str) -> Any:
        with self._lock:
            if service not in self._clients:
                session = self._session
                if service == "pricing":  # A session renews its credentials in the region of its first client.
                    session = boto3.Session(region_name=_PRICING_REGIONS.get(self.region.split("-")[0], "us-east-1"))
                self._clients[service] = session.client(service, config=_CONFIG)
            return self._clients[service]


def _translate(action: str, error: ClientError) -> CloudError:
    details = error.response.get("Error", {})
    code, message = details.get("Code", "Unknown"), details.get("Message", "")
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    if error.operation_name != action:  # Such as STS, so it says nothing about the request.
        return TryLater(action, code, f"cannot get credentials from {error.operation_name}: {message}")
    if code in THROTTLING_CODES or status == 429:
        return Throttled(action, code, message)
    if status >= 500 or code in _PASSING_CODES:
        return TryLater(action, code, message)
    if "NotFound" in code or code in _ABSENT_CODES:
        return NotFound(action, code, message)
    return Refused(action, code, message)


def until_visible[Result](attempt: Callable[[], Result], mend: Callable[[], None] = lambda: None) -> Result:
    """Something made a moment ago may not be found yet, so one such answer proves nothing."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(NotFound),
        wait=tenacity.wait_exponential(multiplier=0.1),
        stop=tenacity.stop_after_attempt(5),
        before_sleep=lambda state: mend() if state.attempt_number == 1 else None,
        reraise=True,
    )
    return retrying(attempt)


def filters(values: Mapping[str, list[str]]) -> list[Json]:
    return [{"Name": name, "Values": each} for name, each in values.items()]
