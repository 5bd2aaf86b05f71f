"""Kafka and Redis. Each check returns the hosts that it found."""

import ssl
from urllib.parse import urlsplit

from aiokafka import errors
from aiokafka.conn import create_conn, get_ip_port_afi

from ...schemas.settings import Bus, Settings
from ...streams.connection import security_options
from ...streams.log import inspect
from ...streams.unavailable import open_unavailable
from .report import Report

_ACLS = "see Kafka in docs/deploy.md for the topics' settings and the ACLs"


async def check_kafka(report: Report, bus: Bus) -> set[str]:
    hosts = {get_ip_port_afi(each)[0] for each in bus.brokers.split(",")}
    with report.checking("Kafka", _ACLS):
        options = security_options(bus.security)
        if not any([await _answers(report, each, options) for each in bus.brokers.split(",")]):
            return hosts
        if options["security_protocol"] != "SASL_SSL":
            finding = "it is used without both TLS and a login, and whoever can write to its topics can order nodes"
            report.warn("Kafka", finding, "set HEADRACE_KAFKA_SECURITY=SASL_SSL and a login")
        found = await inspect(bus)
        hosts |= set(found.hosts)
        if found.missing:
            finding = f"{len(found.missing)} topics, such as {found.missing[0]}, are missing or hidden by ACLs"
            report.warn("Kafka", finding, "start `headrace run`, which creates them; else check CLUSTER_NAME")
        else:
            report.ok("Kafka", f"the topics {bus.prefix}.* are sound")
        if 0 < found.replicas < 3:
            finding = f"some topics have {found.replicas} replicas, so a lost broker stops launches or loses history"
            report.warn("Kafka", finding, "use three brokers, and raise the topics' replication factor")
        for problem in found.forbidden:
            report.fail("Kafka", problem, _ACLS)
    return hosts


async def _answers(report: Report, broker: str, options: dict[str, object]) -> bool:
    """A client would only say that it cannot connect, whatever the cause."""
    host, port, _ = get_ip_port_afi(broker)
    try:
        connection = await create_conn(host, port, request_timeout_ms=10_000, **options)
    except ssl.SSLCertVerificationError as error:
        problem, mend = error.verify_message, "set HEADRACE_KAFKA_CA, and use a name that the certificate has"
    except errors.SaslAuthenticationFailed, errors.UnsupportedSaslMechanismError:
        problem, mend = "the login is refused", "check HEADRACE_KAFKA_USER, _PASSWORD and _SASL_MECHANISM"
    except (errors.KafkaError, OSError) as error:
        problem = str(error) or "no answer"
        mend = "check HEADRACE_KAFKA and the network, and that HEADRACE_KAFKA_SECURITY is the listener's protocol"
    else:
        connection.close()
        report.ok("Kafka", f"{broker} answers over {options['security_protocol']}")
        return True
    report.fail("Kafka", f"{broker}: {problem}", mend)
    return False


async def check_redis(report: Report, settings: Settings) -> set[str]:
    if not settings.redis_url:
        report.warn("Redis", "none is set, so only the scheduler knows what is sold out", "set HEADRACE_REDIS")
        return set()
    hosts = set()
    mend = "check HEADRACE_REDIS, _PASSWORD and _CA; docs/deploy.md lists the commands that its user needs"
    with report.checking("Redis", mend):
        async with open_unavailable(settings.redis_url, settings.bus.prefix) as cache:
            hosts.add(urlsplit(settings.redis_url).hostname or "")
            await cache.prove()
        report.ok("Redis", "it can be written and read")
    return hosts - {""}
