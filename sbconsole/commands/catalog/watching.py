"""The live views."""

from sbconsole.commands.registry import Command, Parameter, Risk, Type

GLOB = Parameter("glob", "A namespace, an address or a pattern.", Type.ADDRESS, required=False)

COMMANDS = [
    Command(
        "overview",
        "What needs attention, and each namespace at a glance.",
        "sbconsole.commands.overview:overview",
        risk=Risk.LIVE,
    ),
    Command(
        "status",
        "Depths of queues, topics and subscriptions.",
        "sbconsole.commands.status:status",
        [GLOB],
        Risk.LIVE,
    ),
    Command(
        "pairs",
        "Geo-DR and Geo-Replication pairings.",
        "sbconsole.commands.pairs:pairs",
        risk=Risk.LIVE,
    ),
]
