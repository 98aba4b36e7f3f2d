"""Who may do what: shared access keys, and bearer tokens of named principals.

Tokens expire by the wall clock, which is the one that clients sign them by.
"""

from __future__ import annotations

import base64
import hmac
import json
import secrets
import time
from dataclasses import dataclass, field
from enum import Flag
from urllib.parse import quote_plus, unquote, urlsplit

from sbconsole.sandbox.broker.errors import Unauthorized

ROOT_KEY = "RootManageSharedAccessKey"
_SAS_PREFIX = "SharedAccessSignature "


class Right(Flag):
    NONE = 0
    LISTEN = 1
    SEND = 2
    MANAGE = 7  # it includes the other two


def path_of(address: str) -> str:
    """The entity path in an address, which may be a whole URL."""
    return (urlsplit(address).path if "://" in address else address).strip("/")


@dataclass(frozen=True, slots=True)
class Grant:
    """What a valid token allows. `name` is its key's or its principal's."""

    name: str
    rights: Right
    expires_at: float
    scope: str = ""

    def allows(self, right: Right, path: str | None = None) -> bool:
        in_scope = path is None or not self.scope or f"{path.lower()}/".startswith(f"{self.scope}/")
        return in_scope and right in self.rights and time.time() < self.expires_at

    def require(self, right: Right, path: str | None = None) -> None:
        if not self.allows(right, path):
            raise missing_claim(right)


def missing_claim(right: Right) -> Unauthorized:
    claim = str(right.name).title()
    return Unauthorized(f"Unauthorized access. '{claim}' claim(s) are required for this operation.")


@dataclass(frozen=True, slots=True)
class Key:
    name: str
    rights: Right
    secret: str = field(
        default_factory=lambda: base64.b64encode(secrets.token_bytes(32)).decode(), repr=False
    )

    def signature(self, encoded_resource: str, expiry: str) -> str:
        signed = f"{encoded_resource}\n{expiry}".encode()
        return base64.b64encode(hmac.digest(self.secret.encode(), signed, "sha256")).decode()

    def sign(self, resource: str, lifetime: float = 3600) -> str:
        """A shared access signature for a URL and everything under it."""
        encoded, expiry = quote_plus(resource), str(int(time.time() + lifetime))
        signature = quote_plus(self.signature(encoded, expiry))
        return f"{_SAS_PREFIX}sr={encoded}&sig={signature}&se={expiry}&skn={self.name}"


class Directory:
    """Stands in for Entra ID. Namespaces that share one accept the same bearer tokens."""

    def __init__(self) -> None:
        self._grants: dict[str, Grant] = {}

    def issue(self, name: str, rights: Right = Right.MANAGE, lifetime: float = 30 * 86_400) -> str:
        """A token shaped like a JWT, so that a client can read who it is."""
        expires_at = int(time.time() + lifetime)
        parts = [{"typ": "JWT", "alg": "HS256"}, {"upn": name, "exp": expires_at}]
        encoded = [base64.urlsafe_b64encode(json.dumps(part).encode()) for part in parts]
        token = b".".join(encoded).decode().replace("=", "") + "." + secrets.token_urlsafe(32)
        self._grants[token] = Grant(name, rights, expires_at)
        return token

    def authenticate(self, token: str) -> Grant:
        grant = self._grants.get(token.removeprefix("Bearer "))
        if grant is None:
            raise Unauthorized("InvalidToken: the token was not issued by this directory.")
        return _unexpired(grant)


class Access:
    """One namespace's keys and role assignments."""

    def __init__(self, directory: Directory) -> None:
        self.directory = directory
        self.keys = {ROOT_KEY: Key(ROOT_KEY, Right.MANAGE)}
        self.roles: dict[str, Right] = {}  # by principal; overrides its rights in the directory
        self.local_auth = True

    def add_key(self, name: str, rights: Right) -> Key:
        self.keys[name] = Key(name, rights)
        return self.keys[name]

    def authenticate(self, token: str) -> Grant:
        """Check a `$cbs` token or an Authorization header, of either kind."""
        if token.startswith(_SAS_PREFIX):
            return self._check_signature(token.removeprefix(_SAS_PREFIX))
        grant = self.directory.authenticate(token)
        return Grant(grant.name, self.roles.get(grant.name, grant.rights), grant.expires_at)

    def _check_signature(self, token: str) -> Grant:
        if not self.local_auth:
            raise Unauthorized("LocalAuthDisabled: SAS authentication is disabled here.")
        parts = dict(part.partition("=")[::2] for part in token.split("&"))
        if not parts.keys() >= {"sr", "sig", "se", "skn"} or not parts["se"].isdecimal():
            raise Unauthorized("MalformedToken: the shared access signature cannot be read.")
        key = self.keys.get(unquote(parts["skn"]))
        if key is None or not hmac.compare_digest(
            key.signature(parts["sr"], parts["se"]).encode(), unquote(parts["sig"]).encode()
        ):
            raise Unauthorized("InvalidSignature: the token has an invalid signature.")
        resource = unquote(parts["sr"])
        scope = path_of(resource if "://" in resource else f"sb://{resource}").lower()
        return _unexpired(Grant(key.name, key.rights, float(parts["se"]), scope))


def _unexpired(grant: Grant) -> Grant:
    if grant.expires_at <= time.time():
        raise Unauthorized("ExpiredToken: the token has expired.")
    return grant
