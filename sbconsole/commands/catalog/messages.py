"""Commands on messages."""

from dataclasses import replace
from typing import Any

from sbconsole.commands.registry import Command, Parameter, Refresh, Risk, Type, flag

ADDRESS = Parameter("address", "A queue, topic or subscription.", Type.ADDRESS)
DLQ = flag("--dlq", "Use the entity's dead letters.")
TRANSFER_DLQ = flag("--transfer-dlq", "Use the entity's transfer dead letters.")
RATE = Parameter("--rate", "At most this many messages a second.", Type.COUNT)
ACCEPT_DATA_LOSS = flag("--accept-data-loss", "Go on although the target could drop a copy.")
NO_TRANSFER: dict[str, Any] = {"selected": 0, "moved": 0, "left": [], "possible_duplicates": []}

_FILTERS = [
    Parameter(
        "--where",
        "A SQL filter, which may also use reason, body and body.FIELD.",
        reader="sbconsole.model.sql:parse_where",
    ),
    Parameter(
        "--seq",
        "Sequence numbers, as in 5,9-12.",
        reader="sbconsole.model.messages.sequence_numbers:SequenceNumbers.parse",
    ),
    Parameter("--since", "Enqueued at or after this time, or this long ago.", Type.MOMENT),
    Parameter("--until", "Enqueued at or before this time, or this long ago.", Type.MOMENT),
]
_SELECTION = [*_FILTERS, Parameter("--limit", "At most this many messages.", Type.COUNT)]

_SUB_QUEUES = [DLQ, TRANSFER_DLQ]
_FILE = Parameter("file", "A JSON Lines file.", Type.FILE)
_REDELIVERY = flag("--allow-redelivery", "Lock unselected messages, raising their delivery counts.")
MESSAGE_ID = Parameter(
    "--message-id",
    "Keep every id, or change every one. auto changes those that could be dropped as duplicates.",
    choices=("auto", "keep", "new"),
)
_SENDING = [
    MESSAGE_ID,
    flag("--allow-fan-out", "Let a topic deliver a copy to other subscriptions, or twice."),
    ACCEPT_DATA_LOSS,
    RATE,
]
MESSAGE_PARTS = [
    Parameter(
        "--property",
        "NAME=TEXT, or with a type as in tries:int=3. May be repeated.",
        many=True,
        keyword="properties",
    ),
    Parameter("--id", "The message id."),
    Parameter("--session-id", "The session."),
    Parameter("--subject", "The subject, also called the label."),
    Parameter("--correlation-id", "The correlation id."),
    Parameter("--content-type", "The content type; JSON and XML get theirs without it."),
]
_PATCH = Parameter(
    "--patch",
    "Edit each copy, as in: SET body.a.b = 1; REMOVE c",
    reader="sbconsole.model.sql.patches:parse_patch",
)
_ADDRESS_OR_GLOB = replace(ADDRESS, help="A queue or a subscription, or a glob such as 'east/*'.")
_FIELD_READER = "sbconsole.model.messages.homes:field_named"

COMMANDS = [
    Command(
        "peek",
        "Read messages without locking them.",
        "sbconsole.commands.messages.peek:peek",
        [
            ADDRESS,
            *_SUB_QUEUES,
            Parameter("--from", "Start at this sequence number.", Type.NUMBER, 1, keyword="start"),
            *_FILTERS,
            Parameter("--limit", "How many to print (100 unless given).", Type.COUNT),
            flag("--all", "Print them all.", keyword="everything"),
            Parameter("--last", "Only this many of the newest.", Type.COUNT),
            flag("--follow", "Show messages as they arrive. A fast consumer can take some unseen."),
        ],
        details="A message that is the only one is printed in full.",
        refresh=Refresh.AFTER_A_CHANGE,
    ),
    Command(
        "find",
        "Search the fleet's messages for a text, without locking them.",
        "sbconsole.commands.messages.find:find",
        [
            Parameter("text", "Part of an id, a property or a body, in any case.", required=False),
            Parameter(
                "--in", "Only here, as in east or '*/orders*'.", Type.ADDRESS, keyword="glob"
            ),
            *(each for each in _FILTERS if each.name != "--seq"),
            Parameter("--limit", "Stop at this many matches (1,000 unless given).", Type.COUNT),
        ],
        details="It reads active, scheduled, deferred and dead messages. "
        "If some could not be searched, it says which and exits 4.",
        streams=True,
    ),
    Command(
        "tap",
        "Show all that is sent to a topic, through a temporary subscription.",
        "sbconsole.commands.messages.tap:tap",
        [
            Parameter("topic", "A topic.", Type.ADDRESS),
            _FILTERS[0],
            Parameter("--limit", "Stop after this many messages.", Type.COUNT),
            Parameter("--for", "Stop after this long.", Type.DURATION, keyword="duration"),
        ],
        Risk.CHANGE,
        "The subscription is deleted at the end. After a kill, Azure deletes it in 5 minutes.",
        {"messages": [], "complete": False},
        streams=True,
        keeps_no_records=True,
    ),
    Command(
        "triage",
        "Group dead letters by cause.",
        "sbconsole.commands.messages.triage:triage",
        [
            _ADDRESS_OR_GLOB,
            Parameter(
                "--by",
                "reason (the usual), description, a property, sys.NAME or body.FIELD.",
                reader=_FIELD_READER,
            ),
            flag("--active", "Group the main queue, as for an error queue."),
            flag("--per-entity", "With a glob, keep each entity's groups apart."),
            replace(DLQ, hidden=True),
            TRANSFER_DLQ,
            *_SELECTION,
        ],
        refresh=Refresh.AFTER_A_CHANGE,
    ),
    Command(
        "replay",
        "Send an entity's dead letters back, and remove them.",
        "sbconsole.commands.messages.transfers:replay",
        [
            _ADDRESS_OR_GLOB,
            _PATCH,
            Parameter("--to", "Send them here instead.", Type.ADDRESS),
            replace(DLQ, hidden=True),
            TRANSFER_DLQ,
            *_SELECTION,
            *_SENDING,
            Parameter("--canary", "Send this many first; stop if they dead-letter.", Type.COUNT),
            Parameter("--canary-wait", "How long to watch the first ones.", Type.DURATION, "15s"),
            Parameter("--canary-limit", "The percentage that may dead-letter.", Type.NUMBER, 20),
            flag("--edit", "Edit the one selected message in $EDITOR first."),
        ],
        Risk.CHANGE,
        blank_result=NO_TRANSFER,
    ),
    Command(
        "move",
        "Move messages to another entity or namespace.",
        "sbconsole.commands.messages.transfers:move",
        [
            Parameter("from", "An entity or a namespace.", Type.ADDRESS, keyword="source"),
            Parameter("to", "An entity or a namespace.", Type.ADDRESS, keyword="target"),
            *_SUB_QUEUES,
            *_SELECTION,
            _PATCH,
            *_SENDING,
            _REDELIVERY,
            Parameter("--archive", "Also keep the originals in this new file.", Type.FILE),
        ],
        Risk.CHANGE,
        "It moves active and scheduled messages. "
        "Between namespaces, each queue's messages go to the queue of the same name.",
        NO_TRANSFER,
        as_remedy="rescue",
    ),
    Command(
        "return",
        "Send the messages of an error queue back to where each one failed.",
        "sbconsole.commands.messages.transfers:return_home",
        [
            replace(ADDRESS, help="An error queue, or one that dead letters are forwarded to."),
            _PATCH,
            Parameter(
                "--by", "The property or body.FIELD that names each home.", reader=_FIELD_READER
            ),
            DLQ,
            *_SELECTION,
            *_SENDING,
            _REDELIVERY,
        ],
        Risk.CHANGE,
        "Without --by, it goes by DeadLetterSource, or by the headers of NServiceBus, Rebus and "
        "MassTransit. A message whose home is unknown stays.",
        NO_TRANSFER,
    ),
    Command(
        "dead-letter",
        "Set messages aside in their entity's dead-letter queue.",
        "sbconsole.commands.messages.transfers:dead_letter",
        [
            replace(ADDRESS, help="A queue or a subscription."),
            *_SELECTION,
            Parameter("--reason", "Their dead-letter reason.", default="SetAsideByOperator"),
            Parameter("--description", "More about why.", default="Set aside with sbconsole."),
            _REDELIVERY,
            RATE,
        ],
        Risk.CHANGE,
        "It takes active and deferred messages. They keep their sequence numbers.",
        NO_TRANSFER,
    ),
    Command(
        "activate",
        "Deliver scheduled or deferred messages now.",
        "sbconsole.commands.messages.transfers:activate",
        [ADDRESS, *_SELECTION, *_SENDING],
        Risk.CHANGE,
        "Each is replaced by an active copy, at the end of the queue.",
        NO_TRANSFER,
    ),
    Command(
        "export",
        "Copy messages to an archive, without locking them.",
        "sbconsole.commands.messages.export:export_messages",
        [ADDRESS, _FILE, *_SUB_QUEUES, *_SELECTION],
    ),
    Command(
        "send",
        "Send a body, a file, a folder or an archive.",
        "sbconsole.commands.messages.send:send",
        [
            replace(ADDRESS, help="An entity, or a group whose senders choose the member."),
            Parameter(
                "file",
                "A body, records of messages, a folder of bodies, or - for stdin.",
                Type.FILE,
                required=False,
            ),
            Parameter("--body", "Send this text, in place of a file."),
            Parameter(
                "--as",
                "What the file holds, where that is not clear.",
                choices=("body", "records"),
                keyword="read_as",
            ),
            *MESSAGE_PARTS,
            *_SENDING,
            flag("--spool", "If no member accepts a message, journal it for journal resume."),
        ],
        Risk.CHANGE,
        blank_result=NO_TRANSFER,
    ),
    Command(
        "purge",
        "Archive messages, then remove them.",
        "sbconsole.commands.messages.transfers:purge",
        [
            ADDRESS,
            *_SUB_QUEUES,
            *_SELECTION,
            Parameter("--archive", "A new file; by default, one in the state folder.", Type.FILE),
            flag("--no-archive", "Keep no copy anywhere."),
            _REDELIVERY,
            RATE,
        ],
        Risk.CHANGE,
        blank_result=NO_TRANSFER,
    ),
]
