"""etcd, kube-apiserver, kube-scheduler and kube-controller-manager."""

import asyncio
import secrets
import ssl
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

import aiohttp
import yaml

from .processes import HOST, Processes

SERVICE_CIDR = "10.100.0.0/16"


class ControlPlane:
    """`start`, `stop` and `wipe` are for outages of the API server. `refurnish` is awaited after a wipe."""

    def __init__(
        self, processes: Processes, folder: Path, kubeconfig: Path, refurnish: Callable[[], Awaitable[object]]
    ) -> None:
        self._processes, self._programs, self._kubeconfig = processes, folder / "bin", kubeconfig
        self._refurnish, self._wiped = refurnish, False
        self._port, self._flags = processes.port(), dict[str, object]()
        self._token = secrets.token_hex(16)
        # The API server makes this pair as it starts. It then also serves the others, and signs account tokens.
        self._certificate, self._key = processes.home / "apiserver.crt", processes.home / "apiserver.key"

    async def start_api_server(self, etcd: str = "") -> None:
        """With an etcd of our own, unless given the URL of one. Writes the kubeconfig."""
        port = self._port
        (self._processes.home / "tokens.csv").write_text(f"{self._token},admin,admin,system:masters\n")
        self._flags = {
            "etcd-servers": etcd or await self._start_etcd(),
            "etcd-prefix": _empty_prefix(),
            "advertise-address": HOST,
            "endpoint-reconciler-type": "none",  # The others refuse to publish a loopback address.
            "cert-dir": self._processes.home,
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": f"https://{HOST}:{port}",
            "service-account-key-file": self._key,
            "service-account-signing-key-file": self._key,
            "service-cluster-ip-range": SERVICE_CIDR,
            "disable-admission-plugins": "ServiceAccount",  # Manifests may name accounts that nobody made.
            "allow-privileged": "true",
            "enable-priority-and-fairness": "false",
            "max-requests-inflight": 0,
            "max-mutating-requests-inflight": 0,
        }
        await self.start()
        cluster = {"server": f"https://{HOST}:{port}", "certificate-authority": str(self._certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "headrace-sandbox",
            "contexts": [{"name": "headrace-sandbox", "context": {"cluster": "sandbox", "user": "admin"}}],
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self._token}}],
        }
        self._kubeconfig.write_text(yaml.safe_dump(config))

    async def start(self) -> None:
        await self._serve("kube-apiserver", self._port, "readyz", self._flags)
        if self._wiped:
            self._wiped = False
            await self._refurnish()

    async def stop(self) -> None:
        await self._processes.halt("kube-apiserver")

    def wipe(self) -> None:
        self._flags["etcd-prefix"], self._wiped = _empty_prefix(), True

    async def start_scheduler(self) -> None:
        await self._serve("kube-scheduler", self._processes.port(), "readyz", self._client_flags())

    async def start_controller_manager(self) -> None:
        flags = {
            **self._client_flags(),
            "service-account-private-key-file": self._key,
            "root-ca-file": self._certificate,
            "flex-volume-plugin-dir": "flexvolume",  # The default is a system folder, which it would create.
            "node-monitor-grace-period": "87600h",  # Spares the simulated kubelets their heartbeats.
        }
        await self._serve("kube-controller-manager", self._processes.port(), "healthz", flags)

    async def _start_etcd(self) -> str:
        clients, peers = (f"http://{HOST}:{self._processes.port()}" for _ in range(2))
        flags = {
            "data-dir": "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "heartbeat-interval": 10,  # Even a single member sits out an election before it serves.
            "election-timeout": 100,
            "quota-backend-bytes": 8 * 10**9,
            "unsafe-no-fsync": "true",
        }
        env = {"ETCD_UNSUPPORTED_ARCH": "arm64"}  # Read only on Arm, where 3.4 does not start without it.
        await self._processes.serve("etcd", self._argv("etcd", flags), lambda: _healthy(f"{clients}/health"), env)
        return clients

    def _client_flags(self) -> dict[str, object]:
        return {
            "kubeconfig": self._kubeconfig,
            "authentication-kubeconfig": self._kubeconfig,
            "authorization-kubeconfig": self._kubeconfig,
            "authentication-skip-lookup": "true",
            "tls-cert-file": self._certificate,
            "tls-private-key-file": self._key,
            "leader-elect": "false",
            "kube-api-qps": 5000,
            "kube-api-burst": 5000,
        }

    async def _serve(self, name: str, port: int, probe: str, flags: Mapping[str, object]) -> None:
        argv = self._argv(name, {**flags, "bind-address": HOST, "secure-port": port, "profiling": "false"})
        url = f"https://{HOST}:{port}/{probe}"
        # Collecting garbage a third as often costs memory, and leaves a laptop's few cores to the work.
        await self._processes.serve(name, argv, lambda: _healthy(url, self._certificate), {"GOGC": "300"})

    def _argv(self, name: str, flags: Mapping[str, object]) -> list[str]:
        return [str(self._programs / name), *(f"--{flag}={value}" for flag, value in flags.items())]


def _empty_prefix() -> str:
    """Where in etcd a new cluster goes."""
    return f"/headrace-sandbox/{secrets.token_hex(4)}"


async def _healthy(url: str, authority: Path | None = None) -> bool:
    try:
        trust = ssl.create_default_context(cafile=authority) if authority else True
        async with asyncio.timeout(5), aiohttp.ClientSession() as session, session.get(url, ssl=trust) as reply:
            return reply.status == 200
    except aiohttp.ClientError, OSError:
        return False
