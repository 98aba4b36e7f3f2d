"""Commands that need no config."""

from sbconsole.commands.registry import Command, Parameter, Risk, Type

_DIR = Parameter("--dir", "The sandbox's folder.", Type.FILE, required=True, keyword="directory")

COMMANDS = [
    Command(
        "plugins",
        "The plugins that are installed, and their commands.",
        "sbconsole.commands.plugins:list_plugins",
        risk=Risk.LOCAL,
    ),
    Command(
        "sandbox up",
        "Run a sandbox in the foreground, until it is interrupted.",
        "sbconsole.commands.sandbox:up",
        [
            _DIR,
            Parameter("--scenario", "incident, blank, fleet or a file.", default="incident"),
            Parameter("--rtt-ms", "Round-trip time to add.", Type.NUMBER, default=0),
            Parameter("--until-eof", "End when stdin does.", Type.FLAG, False, hidden=True),
        ],
        Risk.LOCAL,
        "It writes config.toml into the folder, and endpoints.json once it is serving.",
    ),
    Command(
        "sandbox fault",
        "Break or heal a namespace of a running sandbox.",
        "sbconsole.commands.sandbox:fault",
        [
            _DIR,
            Parameter("namespace", "The namespace's name in the sandbox."),
            Parameter("fault", "outage, throttle, heal, or another; a wrong one lists them all."),
        ],
        Risk.LOCAL,
    ),
]
