"""Where one namespace is, and how to sign in to it."""

from __future__ import annotations

import re

from azure.servicebus import parse_connection_string

from sbconsole.azure.credentials import Credential
from sbconsole.azure.network import Network
from sbconsole.config.settings import Namespace, host_of
from sbconsole.model.errors import BadInput


class Access:
    def __init__(
        self, name: str, config: Namespace, credential: Credential, network: Network, timeout: float
    ) -> None:
        self.name = name
        self.credential = credential
        self.network = network
        self.timeout = timeout
        self.amqp_endpoint = config.amqp_endpoint
        self.admin_endpoint = config.admin_endpoint
        try:
            self._secret = config.secret()
            self._secret = self._secret and _tidied(self._secret)
            parsed = parse_connection_string(self._secret) if self._secret else None
        except (BadInput, ValueError) as error:
            raise BadInput(f"namespaces.{name}: {error}") from None
        self.host = host_of(parsed.fully_qualified_namespace) if parsed else config.host
        self.entity_path = parsed.entity_path if parsed else None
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


def _tidied(secret: str) -> str:
    """Without the quotes, spaces and line breaks that pasting adds."""
    settings = (part.partition("=") for part in secret.strip("'\"").split(";") if part.strip())
    return ";".join(f"{key.strip()}{equals}{value.strip()}" for key, equals, value in settings)
