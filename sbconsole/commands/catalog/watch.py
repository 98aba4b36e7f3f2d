"""Commands that show the state of the fleet."""

from sbconsole.commands.registry import Command, Parameter, Refresh, Risk, Type, flag

_GLOB = Parameter("glob", "A namespace, an address or a pattern.", Type.ADDRESS, required=False)

COMMANDS = [
    Command(
        "overview",
        "Show what needs attention, and each namespace at a glance.",
        "sbconsole.commands.watch.overview:overview",
        [
            Parameter(
                "--fail-on",
                "Exit 5 on a finding at least this severe, unless it is acknowledged.",
                choices=("critical", "warning", "unknown", "info"),
            )
        ],
        Risk.LIVE,
        details="With --watch, notifiers are told when a finding begins, worsens and ends, and "
        "--fail-on ends the watch at the first such finding.",
        notifies=True,
    ),
    Command(
        "status",
        "Show the depths of queues, topics and subscriptions.",
        "sbconsole.commands.watch.status:status",
        [_GLOB],
        Risk.LIVE,
        as_remedy="open",
    ),
    Command(
        "show",
        "Show a namespace's or entity's settings, rules and charts.",
        "sbconsole.commands.watch.show:show",
        [Parameter("address", "A namespace, queue, topic or subscription.", Type.ADDRESS)],
        refresh=Refresh.AFTER_A_CHANGE,
        as_remedy="open",
    ),
    Command(
        "spillover",
        "Show the growth of dead letters, and the spillover groups.",
        "sbconsole.commands.watch.spillover:spillover",
        [_GLOB],
        Risk.LIVE,
    ),
    Command(
        "lag",
        "Show how far each replication link is behind.",
        "sbconsole.commands.watch.lag:lag",
        [Parameter("name", "One group, pairing or namespace.", Type.NAME, required=False)],
        Risk.LIVE,
        as_remedy="see why",
    ),
    Command(
        "topology",
        "Draw the flows between entities.",
        "sbconsole.commands.watch.topology:topology",
        [
            flag("--mermaid", "Print only the diagram, for Mermaid."),
            flag("--propose", "Print only the config for the groups that were recognised."),
        ],
        Risk.LIVE,
        as_remedy="open",
    ),
    Command(
        "pairs",
        "Show the Geo-DR and Geo-Replication pairings.",
        "sbconsole.commands.watch.pairs:pairs",
        risk=Risk.LIVE,
    ),
    Command(
        "activity",
        "Show who failed over or changed what, from Azure's logs.",
        "sbconsole.commands.watch.activity:activity",
        [
            Parameter("namespace", "Only this namespace.", Type.NAME, required=False),
            Parameter("--since", "From this time, or this long ago.", Type.MOMENT),
            Parameter("--limit", "How many events.", Type.COUNT, default=100),
        ],
    ),
]
