"""Signing in, by the one method that the config names. There is no chain to fall through."""

from __future__ import annotations

import asyncio
import base64
import json
import time
from typing import Any, Self

from azure.core.credentials import AccessToken
from azure.core.exceptions import AzureError

from sbconsole.azure.clouds import Cloud
from sbconsole.config.loading import read_text
from sbconsole.config.settings import Auth
from sbconsole.model.errors import Denied
from sbconsole.model.text import without_secrets

_RENEW_BEFORE = 300
_TOKEN_FILE_REREAD = 600


class Credential:
    """Shared by every client, so that each token is fetched once: `az` runs for each fetch."""

    def __init__(self, auth: Auth, cloud: Cloud) -> None:
        self._auth = auth
        self._cloud = cloud
        self._source: Any = None
        self._tokens: dict[tuple[str, ...], AccessToken] = {}
        self._lock = asyncio.Lock()
        self.identity: str | None = None
        """Who the last token was for."""

    async def get_token(self, *scopes: str, **_: Any) -> AccessToken:
        async with self._lock:
            token = self._tokens.get(scopes)
            if token is None or token.expires_on - time.time() < _RENEW_BEFORE:
                token = self._tokens[scopes] = await self._fetch(scopes)
                self.identity = _identity(token.token) or self.identity
            return token

    async def _fetch(self, scopes: tuple[str, ...]) -> AccessToken:
        if self._auth.method == "token-file" and self._auth.token_file:
            text = read_text(self._auth.token_file).strip()
            return AccessToken(text, int(time.time()) + _TOKEN_FILE_REREAD)
        try:
            self._source = self._source or self._make_source()
            token: AccessToken = await self._source.get_token(*scopes)
        except (AzureError, ValueError) as error:
            cause = without_secrets(str(error)).strip().partition("\n")[0]
            raise Denied(f"Signing in by {self._auth.method} failed: {cause}") from None
        return token

    def _make_source(self) -> Any:
        from azure.identity import aio

        auth, authority = self._auth, self._cloud.authority
        match auth.method:
            case "environment":
                return aio.EnvironmentCredential(authority=authority)
            case "workload-identity":
                return aio.WorkloadIdentityCredential(
                    tenant_id=auth.tenant_id, client_id=auth.client_id, authority=authority
                )
            case "managed-identity":
                return aio.ManagedIdentityCredential(client_id=auth.client_id)
            case _:
                return aio.AzureCliCredential(tenant_id=auth.tenant_id or "")

    async def close(self) -> None:
        if self._source:
            await self._source.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


def _identity(token: str) -> str | None:
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
    except (IndexError, ValueError):
        return None
    names = ("upn", "preferred_username", "unique_name", "appid", "oid")
    return next((str(claims[name]) for name in names if name in claims), None)
