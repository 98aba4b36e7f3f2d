"""Reading, clearing and restoring session state, each under the session's lock.

- No message is received, so no delivery count changes.
- State is on disk in the journal before it is cleared, unless the config forbids that.
- Each change is read back before the lock is let go.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from enum import StrEnum
from typing import Literal, NamedTuple

import msgspec

from sbconsole.azure.receivers import Receiver, SessionReceivers
from sbconsole.model.address import Address, MessageSource
from sbconsole.model.errors import (
    Conflict,
    Exit,
    ServiceError,
    StoreUnusable,
    Unreachable,
)
from sbconsole.operations.context import Context
from sbconsole.operations.runs import Run
from sbconsole.store.session_states import SavedStates

_AT_ONCE = 16
_CREDITS_PER_SESSION = 5
_TRY_AGAIN_AFTER = 0.5


class SessionOutcome(StrEnum):
    """What became of one session. The values are in the JSON."""

    READ = "read"
    CLEARED = "cleared"
    RESTORED = "restored"
    UNCHANGED = "unchanged"  # it was already as it should be
    HELD = "held"
    IN_USE = "in-use"  # it has been given messages or state since, so it was left alone
    NOT_TRIED = "not-tried"
    FAILED = "failed"
    UNKNOWN = "unknown"

    @property
    def is_done(self) -> bool:
        return self in (self.READ, self.CLEARED, self.RESTORED, self.UNCHANGED)


class SessionResult(NamedTuple):
    """The outcome for one session."""

    session_id: str
    outcome: SessionOutcome
    size: int | None = None
    """The bytes of state that were read, cleared or restored."""
    state: bytes | None = None
    error: str | None = None


SessionWork = Callable[[Receiver, str], Awaitable[SessionResult]]


def exit_of(results: Sequence[SessionResult]) -> Exit:
    outcomes = {result.outcome for result in results}
    if all(outcome.is_done for outcome in outcomes):
        return Exit.DONE
    if SessionOutcome.UNKNOWN in outcomes:
        return Exit.UNKNOWN
    if any(outcome.is_done for outcome in outcomes) or outcomes == {SessionOutcome.NOT_TRIED}:
        return Exit.PARTIAL
    return Exit.FAILED if SessionOutcome.FAILED in outcomes else Exit.REFUSED


async def under_locks(
    context: Context,
    run: Run,
    address: Address,
    ids: Sequence[str],
    work: SessionWork,
    wait: float,
) -> list[SessionResult]:
    """Locks each session, does the work and lets it go. It stops at the first that fails.

    Sessions that are held are tried again after the others, until `wait` seconds have passed.
    """
    results = {name: SessionResult(name, SessionOutcome.NOT_TRIED) for name in ids}
    budget, deadline = await context.budget(address.namespace), time.monotonic() + wait
    messaging, pending = context.azure.messaging(address.namespace), list(reversed(ids))
    done, has_failed = 0, False

    async def take_turns(receivers: SessionReceivers) -> None:
        nonlocal done, has_failed
        while pending and not (has_failed or run.stop_reason):
            session_id = pending.pop()
            await budget.take(_CREDITS_PER_SESSION)
            result = results[session_id] = await _locked(context, receivers, session_id, work)
            has_failed |= result.error is not None
            done += result.outcome is not SessionOutcome.HELD
            if len(ids) > 1:
                run.progress(f"{done:,} of {len(ids):,} sessions", done, len(ids))

    receivers = await context.retry(messaging.session_receivers, MessageSource(address))
    try:
        while True:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(_AT_ONCE):
                    tasks.create_task(take_turns(receivers))
            pending = [name for name in ids if results[name].outcome is SessionOutcome.HELD]
            if not pending or has_failed or run.stop_reason or time.monotonic() >= deadline:
                return list(results.values())
            run.progress("Waiting for a consumer to let go")
            await run.sleep(_TRY_AGAIN_AFTER)
    finally:
        await receivers.close()


async def _locked(
    context: Context, receivers: SessionReceivers, session_id: str, work: SessionWork
) -> SessionResult:
    try:
        receiver = await context.retry(receivers.accept, session_id)
        try:
            return await work(receiver, session_id)
        finally:
            await receiver.close()
    except Conflict:
        return SessionResult(session_id, SessionOutcome.HELD)
    except (ServiceError, StoreUnusable) as error:
        return SessionResult(session_id, SessionOutcome.FAILED, error=str(error))


async def read_state(context: Context, receiver: Receiver, session_id: str) -> SessionResult:
    state = await context.retry(receiver.session_state)
    return SessionResult(session_id, SessionOutcome.READ, len(state or b""), state)


async def clear_state(
    context: Context,
    saved: SavedStates | None,
    receiver: Receiver,
    session_id: str,
    *,
    only_if_empty: bool,
) -> SessionResult:
    if only_if_empty and await context.retry(receiver.session_has_messages):
        return SessionResult(session_id, SessionOutcome.IN_USE)
    if (state := await context.retry(receiver.session_state)) is None:
        return SessionResult(session_id, SessionOutcome.UNCHANGED, 0)
    if saved:
        saved.save(session_id, state)
    cleared = SessionResult(session_id, SessionOutcome.CLEARED, len(state))
    return await _set_and_verify(context, receiver, None, cleared)


async def restore_state(
    context: Context, saved: SavedStates, receiver: Receiver, session_id: str
) -> SessionResult:
    state, present = saved.state(session_id), await context.retry(receiver.session_state)
    if present == state:
        return SessionResult(session_id, SessionOutcome.UNCHANGED, len(state))
    if present:
        return SessionResult(session_id, SessionOutcome.IN_USE)
    restored = SessionResult(session_id, SessionOutcome.RESTORED, len(state))
    return await _set_and_verify(context, receiver, state, restored)


async def _set_and_verify(
    context: Context, receiver: Receiver, state: bytes | None, success: SessionResult
) -> SessionResult:
    cause = ""
    try:
        await context.retry(receiver.set_session_state, state)
    except Unreachable as error:  # It may have been applied all the same.
        cause = f" {error}"
    try:
        found = await context.retry(receiver.session_state)
    except ServiceError as error:
        return success._replace(outcome=SessionOutcome.UNKNOWN, error=cause.strip() or str(error))
    if (found or None) != (state or None):
        said = f"Its state reads back unchanged.{cause}"
        return success._replace(outcome=SessionOutcome.FAILED, error=said)
    return success


class SessionClearing(msgspec.Struct, frozen=True):
    """What the journal keeps of a `session clear`, beside the states themselves."""

    address: Address
    version: Literal[1] = 1
