"""Commands that set up and run replication."""

from dataclasses import replace

from sbconsole.commands.catalog.messages import ACCEPT_DATA_LOSS, MESSAGE_ID, RATE
from sbconsole.commands.registry import Command, Parameter, Risk, Type, flag

_NAME = Parameter("name", "A group or a task in the config.", Type.NAME)

COMMANDS = [
    Command(
        "replicate apply",
        "Create or repair a group's entities and rules.",
        "sbconsole.commands.replication.apply:apply",
        [Parameter("name", "A group in the config.", Type.NAME)],
        Risk.CHANGE,
        blank_result={"changes": [], "applied": 0},
        as_remedy="repair",
    ),
    Command(
        "replicate run",
        "Run a group's tasks, or one task, until stopped.",
        "sbconsole.commands.replication.run:run",
        [
            _NAME,
            flag("--until-empty", "Stop once the sources hold nothing more."),
            Parameter("--for", "Stop after this long.", Type.DURATION, keyword="duration"),
            RATE,
            replace(MESSAGE_ID, help="For spillover. auto renews ids that the partner could drop."),
            flag("--allow-fan-out", "Let a spilled message reach a topic's other subscriptions."),
            ACCEPT_DATA_LOSS,
        ],
        Risk.CHANGE,
        "Start it on more hosts to share the load. Several workers keep order only on a source "
        "with sessions. --dry-run shows the first waiting messages before and after.",
        {"tasks": [], "moved": 0},
        as_remedy="repair",
    ),
    Command(
        "replicate export",
        "Write an Azure Functions app that runs the tasks.",
        "sbconsole.commands.replication.export:export",
        [_NAME, Parameter("--to", "A new folder.", Type.FILE, required=True, keyword="directory")],
    ),
]
