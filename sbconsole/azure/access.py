"""Where one namespace is, and how to sign in to it."""

from __future__ import annotations

import re

from azure.servicebus import parse_connection_string

from sbconsole.azure.credentials import Credential
from sbconsole.azure.network import Network
from sbconsole.config.settings import Settings, host_of
from sbconsole.model.errors import BadInput


class Access:
    def __init__(
        self,
        name: str,
        settings: Settings,
        credential: Credential,
        network: Network,
        timeout: float,
    ) -> None:
        config = settings.namespaces[name]
        self.name = name
        self.credential = credential
        self.network = network
        self.timeout = timeout
        self.amqp_endpoint = config.amqp_endpoint
        self.admin_endpoint = config.admin_endpoint
        try:
            self._secret = config.secret()
            parsed = parse_connection_string(self._secret) if self._secret else None
        except ValueError as error:
            cause = str(error).rstrip(".")
            raise BadInput(f"{settings.source}: namespaces.{name}: {cause}.") from None
        self.host, self.entity_path = config.host, None
        if parsed is not None:  # the SDK's object counts as false
            self.host = config.host or host_of(parsed.fully_qualified_namespace)
            self.entity_path = parsed.entity_path
        self.is_emulator = "usedevelopmentemulator=true" in (self._secret or "").lower()
        self.no_administration = (
            "an emulator's connection string gives no administration port: set admin_endpoint"
            if self.is_emulator and not self.admin_endpoint
            else None
        )
        """Why there is no point in asking the administration API."""

    def connection_string(self, host: str) -> str | None:
        """The configured one, aimed at `host` and not tied to one entity."""
        if self._secret is None:
            return None
        rest = re.sub(r"(?i)(^|;)\s*(Endpoint|EntityPath)=[^;]*", "", self._secret)
        return f"Endpoint=sb://{host}/;{rest.strip(';')}"
