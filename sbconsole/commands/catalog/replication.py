"""Commands that set up and run replication."""

from sbconsole.commands.registry import Command

COMMANDS: list[Command] = []
