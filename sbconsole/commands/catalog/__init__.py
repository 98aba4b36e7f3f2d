"""Every built-in command's declaration. Nothing here imports a handler."""

from sbconsole.commands.catalog import (
    checks,
    entities,
    failover,
    journal,
    messages,
    plugins,
    replication,
    scripting,
    sessions,
    setup,
    watch,
)
from sbconsole.commands.registry import Command

BY_JOB = {
    "Watch the fleet": watch.COMMANDS,
    "Read and move messages": messages.COMMANDS,
    "Free a session": sessions.COMMANDS,
    "Change entities": entities.COMMANDS,
    "Replicate": replication.COMMANDS,
    "Look for problems": checks.COMMANDS,
    "Fail over": failover.COMMANDS,
    "Review and resume runs": journal.COMMANDS,
    "Hand over": journal.HANDOVER,
    "Write scripts": scripting.COMMANDS,
    "Set up": setup.COMMANDS,
    "Plugins": plugins.COMMANDS,
}
"""The headings of `--help` and of the command reference."""

BUILT_IN = {command.name: command for commands in BY_JOB.values() for command in commands}

GROUPS = {
    "entity": "Create, change, delete, compare and back up queues, topics and subscriptions.",
    "journal": "Review, resume and stop runs.",
    "replicate": "Provision, run and deploy replication.",
    "rule": "List, change and test the rules of subscriptions.",
    "sandbox": "Run a local Service Bus, for demos and drills.",
    "session": "List sessions, and read or clear their state.",
}


def command_of(line: str) -> Command | None:
    """The command of a line that sbconsole wrote itself. It is much quicker than parsing."""
    words = line.split(maxsplit=2)
    return BUILT_IN.get(" ".join(words[:2])) or BUILT_IN.get("".join(words[:1]))
