"""Commands for scripts."""

from sbconsole.commands.registry import Command

COMMANDS: list[Command] = []
