"""Commands that change or save queues, topics, subscriptions and rules."""

from dataclasses import replace

from sbconsole.commands.catalog.messages import ADDRESS, DLQ, MESSAGE_PARTS, TRANSFER_DLQ
from sbconsole.commands.registry import Command, Parameter, Refresh, Risk, Type, flag

_NAMESPACE = Parameter("namespace", "A namespace, or an alias for its primary.", Type.NAME)
_DIRECTIONS = [flag("--sends", "Apply to sends."), flag("--receives", "Apply to receives.")]
_SETTINGS = Parameter(
    "settings",
    "KEY=VALUE, with keys as az spells them: max-size=5GB max-delivery-count=20.",
    required=False,
    many=True,
    reader="sbconsole.operations.entities.settings:parse_setting",
)
_RULE = [
    Parameter("subscription", "NAMESPACE/TOPIC/subscriptions/NAME.", Type.ADDRESS),
    Parameter("name", "The rule's name. In a shell, put single quotes around '$Default'."),
]
_FILTER = Parameter("--filter", "A SQL filter, such as region = 'eu'.", keyword="condition")

COMMANDS = [
    Command(
        "fence",
        "Stop sends to an entity, or receives from it.",
        "sbconsole.commands.entities.fence:fence",
        [ADDRESS, *_DIRECTIONS],
        Risk.CHANGE,
    ),
    Command(
        "unfence",
        "Allow sends and receives again.",
        "sbconsole.commands.entities.fence:unfence",
        [ADDRESS, *_DIRECTIONS],
        Risk.CHANGE,
        as_remedy="enable",
    ),
    Command(
        "isolate",
        "Let a replay reach just one of a topic's subscriptions.",
        "sbconsole.commands.entities.isolate:isolate",
        [Parameter("topic", "The topic.", Type.ADDRESS), flag("--undo", "Put the rules back.")],
        Risk.CHANGE,
        "It adds a test to each of the topic's rules. Other messages are routed as before.",
    ),
    Command(
        "entity create",
        "Create a queue, topic or subscription.",
        "sbconsole.commands.entities.definitions:create",
        [
            replace(ADDRESS, help="NAMESPACE/NAME, or NAMESPACE/TOPIC/subscriptions/NAME."),
            _SETTINGS,
            Parameter(
                "--kind",
                "By default a queue, unless the address is a subscription's.",
                choices=("queue", "topic", "subscription"),
            ),
            Parameter("--like", "Begin with this entity's settings and rules.", Type.ADDRESS),
            replace(_FILTER, help="A subscription's SQL filter. By default it gets everything."),
        ],
        Risk.CHANGE,
    ),
    Command(
        "entity set",
        "Change an entity's settings.",
        "sbconsole.commands.entities.definitions:update",
        [ADDRESS, _SETTINGS],
        Risk.CHANGE,
        "All else stays as it is. With no KEY=VALUE, it lists the keys and their values.",
    ),
    Command(
        "entity delete",
        "Archive an entity's definition and messages, then delete it.",
        "sbconsole.commands.entities.definitions:delete",
        [
            ADDRESS,
            Parameter("--archive", "A new folder; by default, one in the state folder.", Type.FILE),
            flag("--no-archive", "Keep no copy of its messages."),
            flag("--accept-data-loss", "Delete it although some messages cannot be archived."),
        ],
        Risk.CHANGE,
        "A topic goes with its subscriptions.",
        {"archived": 0, "archives": []},
    ),
    Command(
        "entity diff",
        "Compare the settings and rules of two namespaces or entities.",
        "sbconsole.commands.entities.diff:diff",
        [
            Parameter("a", "A namespace or an entity.", Type.ADDRESS),
            Parameter("b", "Another. A namespace stands for its entity of A's name.", Type.ADDRESS),
        ],
        details="It exits 5 if they differ. Each difference's fix makes B like A.",
        refresh=Refresh.AFTER_A_CHANGE,
    ),
    Command(
        "entity backup",
        "Save a namespace's entities and rules in a file.",
        "sbconsole.commands.entities.backup:backup",
        [
            _NAMESPACE,
            Parameter("file", "A new file, which only you can read.", Type.FILE),
            flag("--with-keys", "Save the entities' shared access keys too."),
        ],
        details="It saves no messages: export does that.",
    ),
    Command(
        "entity restore",
        "Create missing entities and rules from a backup.",
        "sbconsole.commands.entities.restore:restore",
        [
            _NAMESPACE,
            Parameter("file", "A file that entity backup or a failback wrote.", Type.FILE),
        ],
        Risk.CHANGE,
        details="It changes no existing setting. If any differ, it lists them and exits 5.",
        blank_result={"changes": [], "applied": 0, "differences": []},
    ),
    Command(
        "rule list",
        "List the rules of a subscription, or of all a topic's subscriptions.",
        "sbconsole.commands.entities.rules:list_rules",
        [replace(ADDRESS, help="A topic or a subscription.")],
        refresh=Refresh.AFTER_A_CHANGE,
    ),
    Command(
        "rule set",
        "Add a rule to a subscription, or change one.",
        "sbconsole.commands.entities.rules:set_rule",
        [
            *_RULE,
            _FILTER,
            Parameter(
                "--match",
                "A correlation filter's NAME=TEXT, tries:int=3 or sys.Label=TEXT. May be repeated.",
                many=True,
            ),
            Parameter("--action", "A SQL action, such as SET seen = 1. Empty text removes it."),
            Parameter("--replace", "Delete this rule once the new one is in force.", many=True),
        ],
        Risk.CHANGE,
        "What is not given stays as it is. There is no moment without the old rule or the new.",
    ),
    Command(
        "rule delete",
        "Delete a rule of a subscription.",
        "sbconsole.commands.entities.rules:delete_rule",
        _RULE,
        Risk.CHANGE,
    ),
    Command(
        "rule restore",
        "Put back the rules that a run changed.",
        "sbconsole.commands.entities.rules:restore",
        [Parameter("run", "The run of a rule set or rule delete.", Type.RUN)],
        Risk.CHANGE,
    ),
    Command(
        "rule test",
        "Say which subscriptions a message would reach, and why.",
        "sbconsole.commands.entities.rule_trial:rule_trial",
        [
            Parameter("topic", "The topic, or one of its subscriptions.", Type.ADDRESS),
            Parameter(
                "file", "A file with a message, as send takes it.", Type.FILE, required=False
            ),
            *MESSAGE_PARTS,
            Parameter(
                "--from", "The entity that stores the message.", Type.ADDRESS, keyword="source"
            ),
            Parameter("--seq", "The stored message's sequence number.", Type.NUMBER),
            DLQ,
            TRANSFER_DLQ,
            Parameter("--body", "A body, which no rule can read.", hidden=True),
        ],
        details="It sends nothing. The message is typed, stored or in a file, and what is typed "
        "is laid over the other two.",
        refresh=Refresh.AFTER_A_CHANGE,
    ),
]
