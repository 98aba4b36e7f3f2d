"""Where one namespace is, and how to sign in to it."""

from __future__ import annotations

import re

from sbconsole.azure.credentials import Credential
from sbconsole.azure.network import Network
from sbconsole.config.settings import Namespace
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
            self.host = _checked_host(self._secret) if self._secret else config.host
        except (BadInput, ValueError) as error:
            raise BadInput(f"namespaces.{name}: {error}") from None

    def connection_string(self, host: str) -> str | None:
        """The configured one, aimed at `host` and not tied to one entity."""
        if self._secret is None:
            return None
        rest = re.sub(r"(?i)(^|;)\s*(Endpoint|EntityPath)=[^;]*", "", self._secret)
        return f"Endpoint=sb://{host}/;{rest.strip(';')}"


def _checked_host(secret: str) -> str:
    from azure.servicebus import parse_connection_string

    return parse_connection_string(secret).fully_qualified_namespace
