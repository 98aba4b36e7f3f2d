"""Keeps tests on this machine: any other connection or name look-up is refused, and noted."""

import ipaddress
import sys

_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")
_DIALS = ("socket.connect", "socket.sendto", "socket.sendmsg")

# The SDKs swallow and retry errors, so refusing alone might not fail the test.
refused: list[str] = []


class BeyondLoopback(OSError):
    pass


def is_loopback(host):
    if isinstance(host, bytes):
        host = host.decode(errors="replace")
    if host is None or host.lower() == "localhost":
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def outside_host(event, arguments):
    """The host beyond loopback that an audit event is about to reach, if there is one."""
    if event in _LOOKUPS:
        host = arguments[0]
    elif event in _DIALS and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return None
    return None if is_loopback(host) else host


def install():
    def guard(event, arguments):
        if event.startswith("socket.") and (host := outside_host(event, arguments)) is not None:
            refused.append(host)
            raise BeyondLoopback(f"tests may reach only loopback, not {host!r}")

    sys.addaudithook(guard)
