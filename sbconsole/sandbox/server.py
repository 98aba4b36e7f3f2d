"""Starts a sandbox: builds its scenario, opens its ports, and writes its files."""

import asyncio
import fcntl
import json
import os
import secrets
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import trustme

from sbconsole.sandbox import files
from sbconsole.sandbox.cloud import Cloud
from sbconsole.sandbox.control import CONFIG_FILE, ENDPOINTS_FILE, SandboxError
from sbconsole.sandbox.files import write_private
from sbconsole.sandbox.identity import LISTENER, OPERATOR, SENDER_LISTENER
from sbconsole.sandbox.monitor.logs import WORKSPACE_ID
from sbconsole.sandbox.resources import HOST_SUFFIX, NamespaceResource
from sbconsole.sandbox.scenarios.build import at_key, build
from sbconsole.sandbox.scenarios.format import load
from sbconsole.sandbox.scenarios.traffic import Traffic
from sbconsole.sandbox.web.arm import Arm
from sbconsole.sandbox.web.faults import inject_fault
from sbconsole.sandbox.web.gateway import Gateway
from sbconsole.sandbox.web.logs import query_logs
from sbconsole.sandbox.web.metrics import query_metrics
from sbconsole.sandbox.web.service import Handler, Json, listening

STEP_SECONDS = 1.0


@dataclass(frozen=True)
class Running:
    """A sandbox whose ports are open."""

    cloud: Cloud
    traffic: Traffic
    endpoints: Json

    async def play(self) -> None:
        while True:
            await asyncio.sleep(STEP_SECONDS)
            self.traffic.step()


async def serve(
    directory: Path, scenario: str, rtt_ms: float, on_ready: Callable[[], None] = lambda: None
) -> None:
    """Run a sandbox until cancelled. Raises SandboxError for a bad scenario or directory."""
    async with running(directory, scenario, rtt_ms) as sandbox:
        on_ready()
        await sandbox.play()


@asynccontextmanager
async def running(
    directory: Path, scenario: str, rtt_ms: float, operation_seconds: float | None = None
) -> AsyncIterator[Running]:
    """`operation_seconds` overrides the scenario's."""
    directory = directory.resolve()
    async with AsyncExitStack() as stack:
        try:
            spec = load(scenario)
            _claim(stack, directory)
            if operation_seconds is not None:
                spec.operation_seconds = operation_seconds
            with at_key(scenario):
                cloud = build(spec)
                traffic = Traffic(cloud, spec, directory)
            cloud.rtt = rtt_ms / 1000
            endpoints = await _open(stack, cloud, directory)
            traffic.play_history()
            config = files.config_text(endpoints, cloud, spec.groups, traffic.serving_files)
            write_private(directory / CONFIG_FILE, config + files.thresholds_text(spec.thresholds))
            write_private(directory / ENDPOINTS_FILE, json.dumps(endpoints, indent=2) + "\n")
        except OSError as error:
            raise SandboxError(f"The sandbox cannot start in {directory}: {error}") from None
        stack.callback((directory / ENDPOINTS_FILE).unlink, missing_ok=True)
        yield Running(cloud, traffic, endpoints)


def _claim(stack: AsyncExitStack, directory: Path) -> None:
    """The lock ends with the process, so a killed sandbox leaves its folder free."""
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(directory, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SandboxError(
            f"A sandbox is already running in {directory}. Stop it, or give another --dir."
        ) from None
    (directory / ENDPOINTS_FILE).unlink(missing_ok=True)


async def _open(stack: AsyncExitStack, cloud: Cloud, directory: Path) -> Json:
    """Open every port, and return the content of endpoints.json."""
    authority, tls = _certificates()
    token, control_token = cloud.tenant.sign_in(OPERATOR), secrets.token_urlsafe()
    handlers: dict[str, Handler] = {
        "arm": Arm(cloud).handle,
        "metrics": partial(query_metrics, cloud),
        "logs": partial(query_logs, cloud),
        "control": partial(inject_fault, cloud, control_token),
    }
    ports = {
        name: await stack.enter_async_context(listening(cloud, handler, tls))
        for name, handler in handlers.items()
    }
    namespaces, aliases = {}, {}
    for name, resource in cloud.resources.items():
        stack.callback(resource.namespace.drop_connections)
        gateway = Gateway(cloud, partial(cloud.resources.get, name))
        namespaces[name] = files.namespace_entry(resource, await gateway.open(stack, tls))
    for name, alias in cloud.aliases.items():
        gateway = Gateway(cloud, partial(_primary_of, cloud, name))
        aliases[name] = files.alias_entry(alias, await gateway.open(stack, tls))
    return {
        "version": 1,
        "ca_file": write_private(directory / "ca.pem", authority),
        **{name: f"https://127.0.0.1:{ports[name]}" for name in ("arm", "metrics", "logs")},
        "workspace_id": WORKSPACE_ID,
        "token": token,
        "token_file": write_private(directory / "token", token),
        "listen_token": cloud.tenant.sign_in(LISTENER),
        "send_listen_token": cloud.tenant.sign_in(SENDER_LISTENER),
        "control": {"port": ports["control"], "token": control_token},
        "namespaces": namespaces,
        "aliases": aliases,
    }


def _primary_of(cloud: Cloud, name: str) -> NamespaceResource | None:
    return cloud.aliases[name].primary if name in cloud.aliases else None


def _certificates() -> tuple[str, ssl.SSLContext]:
    """A new authority's certificate, and a server context under it. Its key is not kept."""
    authority = trustme.CA(organization_name="sbconsole sandbox")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    # Handshakes are most of what a short command costs here, and these can halve one.
    tls.set_ecdh_curve("prime256v1")
    tls.num_tickets = 0
    authority.issue_cert("127.0.0.1", "localhost", f"*{HOST_SUFFIX}").configure_cert(tls)
    return authority.cert_pem.bytes().decode(), tls
