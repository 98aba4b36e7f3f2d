"""The AMQP 1.0 server in front of the broker, over TCP, TLS or any other stream of bytes."""

from sbconsole.sandbox.wire.connection import Lookup
from sbconsole.sandbox.wire.server import serve, serve_socket

__all__ = ["Lookup", "serve", "serve_socket"]
