"""The ways to reach a namespace, and what happens to bytes that are not AMQP."""

import asyncio
import ssl
import time

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from azure import servicebus
from azure.core.credentials import AccessToken
from azure.servicebus import ServiceBusMessage, TransportType, exceptions
from azure.servicebus.aio import ServiceBusClient

from sbconsole.sandbox.wire import frames, serve
from tests.sandbox.broker.support import held
from tests.sandbox.wire.support import Together, take

together = Together()


class Bearer:
    def __init__(self, bus):
        self._token = bus.namespace.access.directory.issue("oncall")

    async def get_token(self, *_scopes, **_options):
        return AccessToken(self._token, int(time.time()) + 3600)


def tls_contexts():
    authority = trustme.CA()
    server, client = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("127.0.0.1").configure_cert(server)
    authority.configure_trust(client)
    return server, client


def named_client(bus, host, port, context, transport=TransportType.Amqp):
    return ServiceBusClient(
        host,
        Bearer(bus),
        custom_endpoint_address=f"sb://127.0.0.1:{port}",
        transport_type=transport,
        ssl_context=context,
        retry_total=0,
    )


async def echo(client):
    async with (
        client.get_queue_sender("orders") as sender,
        client.get_queue_receiver("orders") as receiver,
    ):
        await sender.send_messages(ServiceBusMessage("x" * 100_000))
        [received] = await take(receiver, 1)
        await receiver.complete_message(received)
        return str(received)


@together
async def test_over_tls_the_host_name_picks_the_namespace(bus):
    server, context = tls_contexts()
    async with bus.serving({bus.namespace.host: bus.namespace}.get, ssl=server):
        assert await echo(named_client(bus, bus.namespace.host, bus.port, context)) == "x" * 100_000


@together
async def test_an_unknown_host_name_is_refused(bus):
    server, context = tls_contexts()
    async with bus.serving({}.get, ssl=server):
        with pytest.raises(exceptions.ServiceBusError):
            await echo(named_client(bus, "nowhere.servicebus.windows.net", bus.port, context))


@together
async def test_over_websockets(bus):
    async def upgrade(request):
        socket = web.WebSocketResponse(protocols=["amqp", "AMQPWSB10"])
        await socket.prepare(request)
        await serve(
            (part.data async for part in socket), socket.send_bytes, lambda _: bus.namespace
        )
        return socket

    server_context, context = tls_contexts()
    server = RawTestServer(upgrade)
    await server.start_server(ssl=server_context)
    async with server:
        transport = TransportType.AmqpOverWebsocket
        client = named_client(bus, bus.namespace.host, server.port, context, transport)
        assert await echo(client) == "x" * 100_000


@together
async def test_the_sync_client(bus):
    def work():
        client = servicebus.ServiceBusClient.from_connection_string(bus.connection_string())
        with client.get_queue_sender("orders") as sender:
            sender.send_messages([ServiceBusMessage("x", message_id=name) for name in "ab"])
        with client.get_queue_receiver("orders") as receiver:
            receiver.dead_letter_message(receiver.receive_messages(max_wait_time=10)[0])

    await asyncio.to_thread(work)
    assert (held(bus.orders.dead_letters), held(bus.orders.active)) == (["a"], ["b"])


async def answer_to(bus, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", bus.port)
    writer.write(data)
    answer = await reader.read()
    writer.close()
    return answer


@together
async def test_answers_are_late_by_the_round_trip_time(bus):
    async with bus.serving(rtt=0.5):
        started = time.monotonic()
        await answer_to(bus, b"AMQP\x00\x00\x09\x01")
        assert time.monotonic() - started >= 0.5


@together
async def test_another_protocol_is_told_which_one_is_spoken(bus):
    assert await answer_to(bus, b"GET / HTTP/1.1\r\n\r\n") == frames.SASL_HEADER


@together
async def test_an_oversized_frame_is_refused_before_its_body_is_read(bus):
    answer = await answer_to(bus, frames.AMQP_HEADER + frames.HEAD.pack(1 << 30, 2, 0, 0))
    assert b"amqp:connection:framing-error" in answer


@together
async def test_a_frame_that_cannot_be_decoded_closes_the_connection_with_the_cause(bus):
    answer = await answer_to(bus, frames.AMQP_HEADER + frames.HEAD.pack(10, 2, 0, 0) + b"\x00\x53")
    assert b"cannot be decoded" in answer
