"""Commands that look for problems."""

from sbconsole.commands.registry import Command

COMMANDS: list[Command] = []
