"""The one loop that moves messages: a `Source` hands them out, and a `Forwarder` sends copies.

- An original is removed only after its copy has been acknowledged.
- One batch is being sent at a time, so order is kept. Meanwhile the source settles the batch
  before it and takes the one after.
- A failure never cuts a send short, and what was delivered is settled before it is raised.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from sbconsole.amqp.message import Message
from sbconsole.model.errors import ConsoleError

COPIES_IN_A_TURN = 25  # about two milliseconds of work, so that other tasks are not kept waiting


class Disposition(Enum):
    """What a forwarder has decided about a message."""

    UNDECIDED = auto()
    DELIVERED = auto()  # so the original is removed
    DECLINED = auto()  # it cannot be delivered, for the message's `reason`


@dataclass(slots=True, eq=False)
class InFlightMessage:
    """An original, from when its source hands it out until it is settled."""

    number: int
    message: Message
    handle: Any = None
    """Whatever the source needs in order to settle it."""
    copy: Message | None = None
    """Its copy, if the forwarder has made that ahead of time."""
    disposition: Disposition = Disposition.UNDECIDED
    reason: str = ""
    cause: str = ""
    """The reason in a word, for a source that dead-letters."""

    def decline(self, reason: str, cause: str = "") -> None:
        self.disposition, self.reason, self.cause = Disposition.DECLINED, reason, cause


class Copy(NamedTuple):
    """What is sent in an original's place."""

    original: InFlightMessage
    message: Message


class Forwarder(Protocol):
    """What a pump gives messages to."""

    async def forward(self, items: list[InFlightMessage]) -> None:
        """Sends their copies, and sets each one's disposition as soon as it is known."""


class Source(Protocol):
    """Where a pump takes messages from."""

    async def take(self, count: int) -> list[InFlightMessage] | None:
        """Up to `count`, in order. `None` once there will be no more."""

    async def settle(self, items: Sequence[InFlightMessage]) -> None:
        """Removes those that were delivered. What becomes of the rest is the source's choice."""


Allowance = Callable[[int], Awaitable[int | None]]
"""Told how many were just taken, it says how many may be next: 0 for a while, `None` for good.

When it says 0 it should first sleep a little. Meanwhile the pump settles what it has in hand.
"""


async def pump(
    source: Source,
    forwarder: Forwarder,
    allowance: Allowance,
    *,
    ask_ahead: Callable[[int], Awaitable[None]] | None = None,
    prepare: Callable[[Sequence[InFlightMessage]], None] | None = None,
) -> None:
    """The options put the wait for a send to use.

    `ask_ahead` is told the next batch's size before a settlement, so that both share a round trip.
    `prepare` is then given that batch in parts, until the send is answered.
    """

    async def settle_and_take(
        delivered: list[InFlightMessage], just_taken: int
    ) -> list[InFlightMessage] | None:
        if ask_ahead:
            if count := await allowance(just_taken):
                await ask_ahead(count)
            await source.settle(delivered)
        else:
            await source.settle(delivered)
            count = await allowance(just_taken)
        return await take(count)

    async def take(count: int | None) -> list[InFlightMessage] | None:
        return None if count is None else await source.take(count) if count else []

    async def forward(items: list[InFlightMessage]) -> None:
        if items:
            await asyncio.sleep(0.001)  # so that the settlement travels while copies are made
            await forwarder.forward(items)

    delivered: list[InFlightMessage] = []
    batch = await take(await allowance(0))
    while batch is not None:
        forwarding = asyncio.ensure_future(forward(batch))
        try:
            following = await settle_and_take(delivered, len(batch))
            for start in range(0, len(following or ()), COPIES_IN_A_TURN):
                if prepare and following and not forwarding.done():
                    prepare(following[start : start + COPIES_IN_A_TURN])
                    await asyncio.sleep(0)
            await forwarding
        except Exception:
            # If the send were cancelled, its outcome would be unknown.
            await asyncio.gather(forwarding, return_exceptions=True)
            with suppress(ConsoleError):
                await source.settle(batch)
            raise
        finally:
            forwarding.cancel()
        delivered, batch = batch, following
    await source.settle(delivered)
