"""The sandbox's event hubs, through the unmodified azure-eventhub clients."""

import asyncio
from datetime import UTC, datetime

import pytest
from azure.eventhub import EventData, EventHubProducerClient
from azure.eventhub.aio import EventHubConsumerClient
from azure.eventhub.exceptions import EventHubError

from sbconsole.sandbox.broker.hubs import RETENTION_SECONDS
from tests.support.sandbox import message


@pytest.fixture
def hub(sandbox):
    return sandbox.namespace("east").create_hub("clicks", 2)


def producer(sandbox, key="connection_string"):
    secret = sandbox.endpoints["namespaces"]["east"][key]
    return EventHubProducerClient.from_connection_string(
        secret, eventhub_name="clicks", retry_total=0, retry_backoff_factor=0
    )


async def first_batch(sandbox, position, partition="0", group="$Default"):
    """Or the first error."""
    result = asyncio.Queue()

    async def keep(_, events):
        result.put_nowait(events)

    client = EventHubConsumerClient.from_connection_string(
        sandbox.connection_string("east"), group, eventhub_name="clicks", retry_total=0
    )
    receiving = asyncio.create_task(
        client.receive_batch(
            keep, partition_id=partition, starting_position=position, on_error=keep
        )
    )
    try:
        return await result.get()
    finally:
        receiving.cancel()


async def test_events_with_one_key_arrive_in_order_on_one_partition(sandbox, hub):
    with producer(sandbox) as client:
        client.send_batch([EventData("a"), EventData("b")], partition_key="ann")
        client.send_event(EventData("c"), partition_key="ann")
    [used] = [name for name, partition in hub.partitions.items() if partition.events]
    events = await first_batch(sandbox, "-1", used)
    assert [(e.body_as_str(), e.sequence_number, e.partition_key) for e in events] == [
        ("a", 0, b"ann"),
        ("b", 1, b"ann"),
        ("c", 2, b"ann"),
    ]


@pytest.mark.parametrize(
    ("position", "bodies"), [(1, "c"), ("0", "bc"), (datetime(2020, 1, 1, tzinfo=UTC), "abc")]
)
async def test_a_receiver_starts_after_a_number_an_offset_or_a_time(sandbox, hub, position, bodies):
    hub.send([message(body) for body in "abc"], "0")
    assert "".join(e.body_as_str() for e in await first_batch(sandbox, position)) == bodies


def test_a_partition_reports_the_range_that_it_retains(sandbox, hub):
    hub.send([message("old")], "1")
    sandbox.advance(RETENTION_SECONDS + 1)
    with producer(sandbox) as client:
        client.send_event(EventData("new"), partition_id="1")
        assert client.get_partition_ids() == ["0", "1"]
        empty, used = map(client.get_partition_properties, "01")
    assert (empty["is_empty"], empty["last_enqueued_sequence_number"]) == (True, -1)
    assert (used["beginning_sequence_number"], used["last_enqueued_sequence_number"]) == (1, 1)


def test_a_listen_key_cannot_send(sandbox, hub):
    with producer(sandbox, "listen_connection_string") as client:
        with pytest.raises(EventHubError, match="'Send' claim"):
            client.send_event(EventData("a"))
        assert not any(partition.events for partition in hub.partitions.values())


def test_a_scenario_declares_hubs(start_sandbox, tmp_path):
    scenario = tmp_path / "hubs.toml"
    scenario.write_text(
        'version = 1\n[[namespaces]]\nname = "east"\nregion = "eastus"\n'
        'event_hubs = [{ name = "clicks", partitions = 3 }]\n'
    )
    with producer(start_sandbox(scenario)) as client:
        assert client.get_partition_ids() == ["0", "1", "2"]
