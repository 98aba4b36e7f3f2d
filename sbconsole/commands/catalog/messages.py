"""Commands on messages."""

from typing import Any

from sbconsole.commands.registry import Command, Parameter, Type, flag

ADDRESS = Parameter("address", "A queue, topic or subscription.", Type.ADDRESS)
DLQ = flag("--dlq", "The entity's dead letters.")
TRANSFER_DLQ = flag("--transfer-dlq", "The entity's transfer dead letters.")
RATE = Parameter("--rate", "At most this many messages a second.", Type.COUNT)
ACCEPT_DATA_LOSS = flag("--accept-data-loss", "Go on although the target could drop a copy.")
NO_TRANSFER: dict[str, Any] = {"selected": 0, "moved": 0, "left": [], "possible_duplicates": []}

_FILTERS = [
    Parameter("--where", "A SQL filter, which may also use reason, body and body.FIELD."),
    Parameter("--seq", "Sequence numbers, as in 5,9-12."),
    Parameter("--since", "Enqueued at or after this time, or this long ago.", Type.MOMENT),
    Parameter("--until", "Enqueued at or before this time, or this long ago.", Type.MOMENT),
]
_SELECTION = [*_FILTERS, Parameter("--limit", "Only the first so many.", Type.COUNT)]

COMMANDS = [
    Command(
        "peek",
        "Read messages without locking them.",
        "sbconsole.commands.peek:peek",
        [
            ADDRESS,
            DLQ,
            TRANSFER_DLQ,
            Parameter("--from", "Start at this sequence number.", Type.NUMBER, 1, keyword="start"),
            *_FILTERS,
            Parameter("--limit", "How many to print (100 unless given).", Type.COUNT),
            Parameter("--all", "Print them all.", Type.FLAG, False, keyword="everything"),
        ],
    ),
]
