from sbconsole.amqp.message import PARTITION_KEY, SCHEDULED_TIME, Message
from sbconsole.amqp.values import Timestamp

START = 1_800_000_000.0


def message(name, *, session=None, key=None, ttl=None, due=None, size=1, **properties):
    annotations = {PARTITION_KEY: key, SCHEDULED_TIME: due and Timestamp(due * 1000)}
    return Message().edit(
        header={"ttl": ttl and ttl * 1000},
        annotations={name: value for name, value in annotations.items() if value},
        fields={"message_id": name, "group_id": session},
        properties=properties,
        body=bytes(size),
    )


def messages(*names, **options):
    return [message(name, **options) for name in names]


def ids(items):
    """Of messages or deliveries."""
    return [getattr(item, "message", item).message_id for item in items]


def held(queue):
    return ids(queue.messages())


def reasons(queue):
    return [dead.dead_letter_reason for dead in queue.messages()]
