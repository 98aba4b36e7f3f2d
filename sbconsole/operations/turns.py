"""Doing several things at once, so that one failure does not cut the others short."""

import asyncio
from collections.abc import Awaitable, Iterable
from typing import TypeVar

T = TypeVar("T")


async def each_in_turn(work: Iterable[Awaitable[T]], at_once: int) -> list[T]:
    """The results, in order. `work` must be lazy: after a failure, no more of it is taken.

    What has begun is left to end before the failure is raised, since a send that was cancelled
    would have an unknown outcome.
    """
    waiting, results, failures = enumerate(work), dict[int, T](), list[Exception]()

    async def take_turns() -> None:
        while not failures and (taken := next(waiting, None)):
            try:
                results[taken[0]] = await taken[1]
            except Exception as error:
                failures.append(error)

    await asyncio.gather(*(take_turns() for _ in range(at_once)))
    if failures:
        raise failures[0]
    return [results[place] for place in sorted(results)]


async def all_to_the_end(work: Iterable[Awaitable[None]]) -> None:
    """Does it all at once, and raises the first failure only when the rest has ended."""
    for failure in filter(None, await asyncio.gather(*work, return_exceptions=True)):
        raise failure
