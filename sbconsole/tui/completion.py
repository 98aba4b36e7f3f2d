"""What could come next on a command line, by the registry's declarations."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from sbconsole.commands.program import PROGRAM
from sbconsole.commands.registry import Command, Parameter, Type
from sbconsole.model.text import command_line
from sbconsole.operations.monitor.named_entities import named_but_unread
from sbconsole.operations.monitor.snapshot import FleetSnapshot

_WORD = re.compile(r"""(?:"[^"]*"?|'[^']*'?|[^\s"'])+""")
_SHELL_ONLY = ("--watch", "--sample", "--detach")
_MOST = 200


class Offer(NamedTuple):
    """A word that could be typed next, and what it stands for."""

    word: str
    meaning: str = ""


class Completion(NamedTuple):
    """The offers for one word of a line."""

    start: int
    """Where the word begins that an offer would replace."""
    offers: Sequence[Offer]
    help: str = ""


Values = Callable[[Type], Iterable[Offer]]


def complete(text: str, commands: Mapping[str, Command], values: Values) -> Completion:
    """For the word that `text` ends in. Those that start with it come before those that hold it."""
    found = list(_WORD.finditer(text))
    start = found.pop().start() if found and found[-1].end() == len(text) else len(text)
    words, typed = [word[0] for word in found], text[start:].casefold()
    words = words[1:] if words[:1] == [PROGRAM] else words
    command = commands.get(" ".join(words[:2]).lower()) or commands.get("".join(words[:1]).lower())
    if command is None:
        names = _command_words(" ".join([*words, ""]).lower(), commands)
        return Completion(start, matching(names, typed))
    given = words[len(command.name.split()) :]
    parameter = _expected(command, given)
    if parameter is None or typed.startswith("-"):
        return Completion(start, matching(_options(command, given), typed), usage(command))
    offers = [Offer(choice) for choice in parameter.choices] or values(parameter.type)
    quoted = [_quoted(offer) for offer in matching(offers, typed.strip("'\""))]
    return Completion(start, quoted, f"{_label(parameter)}: {parameter.help}")


def fleet_offers(snapshot: FleetSnapshot, kind: Type) -> Iterator[Offer]:
    """The addresses, or the names of namespaces, aliases and groups."""
    names = dict.fromkeys(snapshot.readings, "namespace")
    names |= {pair.name: pair.scheme for pair in snapshot.pairs}
    groups = {name: f"{group.pattern} group" for name, group in snapshot.settings.groups.items()}
    if kind is Type.ADDRESS:
        yield from (Offer(entity.address, entity.kind) for entity in snapshot.entities())
        yield from (Offer(entity.address, "not counted") for entity in named_but_unread(snapshot))
        yield from map(Offer._make, names.items())
    elif kind is Type.NAME:
        yield from map(Offer._make, (groups | names).items())


def _quoted(offer: Offer) -> Offer:
    """The bar expands nothing, so only spaces and quotes need quoting."""
    is_plain = not re.search(r"""[\s"']""", offer.word)
    return offer if is_plain else offer._replace(word=command_line(offer.word))


def usage(command: Command) -> str:
    arguments = [p for p in command.parameters if not p.is_option]
    labels = [_label(p) if p.is_required else f"[{_label(p)}]" for p in arguments]
    return f"{' '.join([command.name, *labels])}: {command.summary}"


def _label(parameter: Parameter) -> str:
    return parameter.name if parameter.is_option else parameter.name.upper()


def _command_words(before: str, commands: Mapping[str, Command]) -> Iterator[Offer]:
    for name, command in commands.items():
        if name.startswith(before):
            yield Offer(name.removeprefix(before), command.summary)


def _expected(command: Command, given: Sequence[str]) -> Parameter | None:
    """The parameter that the next word would be the value of."""
    valued = {p.name: p for p in command.all_parameters if p.is_option and p.type is not Type.FLAG}
    arguments = [p for p in command.parameters if not p.is_option]
    awaited: Parameter | None = None
    for word in given:
        if awaited:
            awaited = None
        elif word.startswith("-"):
            awaited = valued.get(word)
        elif arguments and not arguments[0].many:
            arguments.pop(0)
    return awaited or next(iter(arguments), None)


def _options(command: Command, given: Sequence[str]) -> Iterator[Offer]:
    for option in command.all_parameters:
        is_free = option.many or option.name not in given
        if option.is_option and is_free and not option.hidden and option.name not in _SHELL_ONLY:
            yield Offer(option.name, option.help)
    yield Offer("--help", "Show the command's help.")


def matching(offers: Iterable[Offer], typed: str) -> list[Offer]:
    holding = [offer for offer in offers if typed in offer.word]
    starting = (offer for offer in holding if offer.word.startswith(typed))
    others = (offer for offer in holding if not offer.word.startswith(typed))
    return list(islice(chain(starting, others), _MOST))
