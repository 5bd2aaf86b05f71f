"""What every Kafka client is given to reach the brokers and to prove who it is."""

import asyncio
import os
import ssl
from functools import cache
from typing import Any

from aiokafka.abc import AbstractTokenProvider
from cachetools.func import ttl_cache
lazy from aws_msk_iam_sasl_signer import MSKAuthTokenProvider  # type: ignore[import-untyped]
lazy from botocore.exceptions import BotoCoreError, ClientError

from ..schemas.base import InputError
from ..schemas.settings import SECURITY_VARIABLES, Bus, Secret, Security

MSK_IAM = "AWS_MSK_IAM"
_PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT")
_MECHANISMS = ("SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", MSK_IAM)
# Only after this does aiokafka turn from a silent broker to another, so it must end well before `calling` gives up.
# Joining a group may take the 10 s of a session.
_REQUEST_MS = 12_000
_TOKEN_REUSE_SECONDS = 60  # It is good for 15 minutes, but for no longer than the keys that signed it.


def client_options(bus: Bus) -> dict[str, Any]:
    """For any of aiokafka's clients."""
    options = {"bootstrap_servers": bus.brokers, "client_id": "headrace", "request_timeout_ms": _REQUEST_MS}
    return options | security_options(bus.security)


def security_from_environment() -> Security:
    values = {field: os.environ.get(variable, "") for field, variable in SECURITY_VARIABLES.items()}
    return Security(password=Secret(values.pop("password")), **values)


def security_options(security: Security) -> dict[str, Any]:
    """A protocol that is unset follows from the rest, and never sends a credential in the clear."""
    logs_in = bool(security.mechanism or security.user or security.password)
    protocol = security.protocol.upper() or ("SASL_SSL" if logs_in else "SSL" if security.ca else "PLAINTEXT")
    if protocol not in _PROTOCOLS:
        raise InputError(f"HEADRACE_KAFKA_SECURITY must be one of {', '.join(_PROTOCOLS)}")
    options: dict[str, Any] = {"security_protocol": protocol}
    if protocol.endswith("SSL"):
        options["ssl_context"] = _tls(security.ca)
    elif security.ca:
        raise InputError(f"HEADRACE_KAFKA_CA is set, but HEADRACE_KAFKA_SECURITY={protocol} uses no TLS")
    if protocol.startswith("SASL"):
        return options | _login(security, protocol)
    if logs_in:
        raise InputError(f"a login for Kafka is set, but HEADRACE_KAFKA_SECURITY={protocol} sends none; use SASL_SSL")
    return options


def _login(security: Security, protocol: str) -> dict[str, Any]:
    mechanism = security.mechanism.upper() or _MECHANISMS[0]
    if mechanism not in _MECHANISMS:
        raise InputError(f"HEADRACE_KAFKA_SASL_MECHANISM must be one of {', '.join(_MECHANISMS)}")
    if mechanism == MSK_IAM:
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        if protocol != "SASL_SSL" or not region:
            raise InputError(f"{MSK_IAM} needs HEADRACE_KAFKA_SECURITY=SASL_SSL and AWS_REGION")
        return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": _MskTokens(region)}
    if not (security.user and security.password):
        raise InputError(f"{mechanism} needs HEADRACE_KAFKA_USER and HEADRACE_KAFKA_PASSWORD")
    return {"sasl_mechanism": mechanism, "sasl_plain_username": security.user, "sasl_plain_password": security.password}


@cache
def _tls(ca: str) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca or None)
    except OSError as error:
        raise InputError(f"HEADRACE_KAFKA_CA: cannot read certificates from {ca}: {error.strerror}") from error


class _MskTokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, region: str) -> None:
        self._region = region

    async def token(self) -> str:
        return await asyncio.to_thread(_msk_token, self._region)


@ttl_cache(ttl=_TOKEN_REUSE_SECONDS)
def _msk_token(region: str) -> str:
    try:
        return str(MSKAuthTokenProvider.generate_auth_token(region)[0])
    except (BotoCoreError, ClientError, AttributeError) as error:  # The last is how it says "no credentials".
        raise ConnectionError(f"cannot sign in to MSK with these AWS credentials: {error}") from error
