"""Ways to take a safeguard out of sbconsole's processes, to show that the checker notices."""

from collections.abc import Callable
from typing import NamedTuple

from sbconsole.azure.receivers import Receiver
from sbconsole.operations.transfer import routes
from sbconsole.operations.transfer.missing import MissingOriginals
from sbconsole.operations.transfer.preflight import TransferPreflight
from sbconsole.operations.transfer.requests import Rescue


class Safeguard(NamedTuple):
    take_out: Callable[[], None]
    seed: int
    """A history that is clean with it, and fails without."""
    violation: str


def _replace(owner, name, replacement):
    """Fails if the name has gone. The replacement gets the original as its first argument."""
    original = getattr(owner, name)
    setattr(owner, name, lambda *arguments, **options: replacement(original, *arguments, **options))


def keep_rescued_ids():
    def is_renamed(original, self, *arguments):
        return not isinstance(self.plan.request, Rescue) and original(self, *arguments)

    _replace(TransferPreflight, "_is_renamed", is_renamed)


def abandon_when_stopping():
    def release(original, self, deliveries=()):
        return self.abandon(deliveries) if deliveries else original(self)

    _replace(Receiver, "release", release)


def compare_only_content():
    _replace(routes, "Identity", lambda original, *_: original(None))


def assume_we_removed_it():
    _replace(MissingOriginals, "_may_repeat", lambda *_: False)


SAFEGUARDS = {
    "new-ids": Safeguard(keep_rescued_ids, 84, "lost"),
    "rule-identity": Safeguard(compare_only_content, 51, "lost"),
    "doubt": Safeguard(assume_we_removed_it, 128, "repeated"),
    "release": Safeguard(abandon_when_stopping, 116, "harmed"),
}
