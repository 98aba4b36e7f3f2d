"""Commands that move a scheme to its other side, and back."""

from sbconsole.commands.registry import Command

COMMANDS: list[Command] = []
