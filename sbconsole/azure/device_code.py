"""Signing in with a code typed on another device. It asks only in `sign_in`, never mid-session."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import platformdirs
from azure.core.credentials import AccessToken
from azure.core.exceptions import AzureError, ClientAuthenticationError
from azure.identity import (
    AuthenticationRecord,
    AuthenticationRequiredError,
    DeviceCodeCredential,
    TokenCachePersistenceOptions,
)

from sbconsole.azure.clouds import CLOUDS
from sbconsole.azure.credentials import SERVICE_BUS_SCOPE, sign_in_failure
from sbconsole.azure.network import Network
from sbconsole.config.settings import Settings


class DeviceCode:
    """Every process of this user shares the sign-in, through the SDK's cache and a record."""

    def __init__(self, settings: Settings) -> None:
        auth, cloud, ca_file = settings.auth, settings.cloud, settings.network.ca_file
        authority = self._authority = cloud.authority or CLOUDS[cloud.name].authority
        proxy = Network(settings.network).proxy_for(authority)
        account = hashlib.sha256(f"{authority} {auth.tenant_id} {auth.client_id}".encode())
        folder = platformdirs.user_cache_path("sbconsole")
        self._record = folder / f"sign-in-{account.hexdigest()[:12]}.json"
        self._options: dict[str, Any] = {
            "tenant_id": auth.tenant_id,
            "disable_automatic_authentication": True,
            "disable_instance_discovery": True,
            # A host reached over SSH seldom has a keyring. The file is then private, as az's is.
            "cache_persistence_options": TokenCachePersistenceOptions(
                name="sbconsole", allow_unencrypted_storage=True
            ),
            "connection_verify": str(ca_file) if ca_file else True,
            "connection_timeout": 10,
            "read_timeout": 30,
            "retry_total": 0,
            "proxies": {"https": proxy} if proxy else None,
            **({"client_id": auth.client_id} if auth.client_id else {}),
        }

    def sign_in(self, tell: Callable[[str], None]) -> None:
        """Blocks until the operator has typed the code, unless the last sign-in still holds."""

        def prompt(url: str, code: str, _: object) -> None:
            tell(f"To sign in, open {url} on any device and enter the code {code}.")

        try:
            with suppress(ClientAuthenticationError):
                self._silently(SERVICE_BUS_SCOPE)
                return
            with DeviceCodeCredential(
                authority=self._authority, prompt_callback=prompt, **self._options
            ) as credential:
                record = credential.authenticate(scopes=[SERVICE_BUS_SCOPE])
            self._record.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._record.write_text(record.serialize())
        except (AzureError, OSError, ValueError) as error:
            raise sign_in_failure("device-code", error) from None

    async def get_token(self, scope: str) -> AccessToken:
        return await asyncio.to_thread(self._silently, scope)

    def _silently(self, scope: str) -> AccessToken:
        try:  # read each time, since the operator may have signed in again elsewhere
            record = AuthenticationRecord.deserialize(self._record.read_text())
        except (OSError, KeyError, ValueError):
            raise ClientAuthenticationError("nobody is signed in") from None
        try:  # the record names the authority, and the SDK refuses to be given it twice
            with DeviceCodeCredential(authentication_record=record, **self._options) as credential:
                return credential.get_token(scope)
        except AuthenticationRequiredError:
            raise ClientAuthenticationError("the sign-in has expired") from None

    async def close(self) -> None:
        """Nothing stays open between tokens."""
