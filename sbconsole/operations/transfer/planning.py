"""Planning all the requests of one command, and saying what they leave out."""

from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from sbconsole.model.errors import BadInput, Refused, ServiceError
from sbconsole.model.messages.selection_tally import SelectionTally
from sbconsole.model.text import command_line
from sbconsole.operations.context import Context
from sbconsole.operations.messages.failures import held_elsewhere
from sbconsole.operations.transfer import guards
from sbconsole.operations.transfer.jobs import with_privacy
from sbconsole.operations.transfer.preflight import TransferPreflight
from sbconsole.operations.transfer.requests import Return, TransferRequest
from sbconsole.operations.transfer.returns import ReturnPreflight
from sbconsole.operations.transfer.runs import Transfer
from sbconsole.operations.transfer.scanning import plan_transfer
from sbconsole.operations.turns import each_in_turn
from sbconsole.store.ledger import Ledger

_SOURCES_AT_ONCE = 8


async def plan_new(
    context: Context, transfer: Transfer
) -> tuple[Transfer, list[TransferPreflight]]:
    """Each request's preflight, and the transfer with what they showed to be missing."""
    requests = [with_privacy(context, request) for request in transfer.requests]
    if not requests:
        return transfer, []
    tally = SelectionTally(requests[0].selection)
    planner = _Planner(context, tally)
    if transfer.is_glob:
        preflights = await planner.plan_matches(requests)
    else:
        preflights = [await planner.plan(request) for request in requests]
    stays, misses = [*transfer.stays, *planner.gaps], [*transfer.misses]
    if transfer.scope:
        misses += tally.notes(with_examples=False)
    else:
        found, source = preflights[0], preflights[0].plan.entity_source
        misses += [*guards.misses(found), *tally.cautions()]
        if source and not (found.seen or found.unread):
            misses += await held_elsewhere(context, source)
    if tally.is_inconclusive:
        stays.append("Some of the messages that could not be read may be ones that you meant.")
    requests = [found.plan.request for found in preflights]
    return structs.replace(transfer, requests=requests, stays=stays, misses=misses), preflights


async def plan_rest(
    context: Context, transfer: Transfer, ledgers: Sequence[Ledger]
) -> list[TransferPreflight]:
    """A run that was killed in its first moments has its requests, but not yet all its ledgers."""
    rest = transfer.requests[len(ledgers) :]
    planner = _Planner(context, None)
    planner.run_ids.update(kept for ledger in ledgers if rest for kept in ledger.kept_ids())
    return [await planner.plan(request) for request in rest]


class _Planner:
    def __init__(self, context: Context, tally: SelectionTally | None) -> None:
        self._context, self._tally = context, tally
        self.run_ids: set[int] = set()
        self.gaps: list[str] = []
        self._selected = 0

    async def plan(self, request: TransferRequest) -> TransferPreflight:
        kind = ReturnPreflight if isinstance(request, Return) else TransferPreflight
        found = await plan_transfer(
            self._context, request, kind=kind, tally=self._tally, run_ids=self.run_ids
        )
        if isinstance(request, Return) and found.unread is not None:
            raise Refused(
                f"{request.source} refuses peeks, so the plan cannot say where its messages would "
                f"go. First run: {command_line('unfence', request.source.address, '--sends')}"
            )
        return found

    async def plan_matches(self, requests: Sequence[TransferRequest]) -> list[TransferPreflight]:
        """Of a glob's sources, those with something to move. A limit is for them all together."""
        at_once = 1 if requests[0].selection.limit else _SOURCES_AT_ONCE
        found = await each_in_turn(map(self._plan_match, requests), at_once)
        return [each for each in found if each and (each.selected or each.plan.unseen)]

    async def _plan_match(self, request: TransferRequest) -> TransferPreflight | None:
        if (limit := request.selection.limit) == self._selected:
            return None
        selection = replace(request.selection, limit=limit and limit - self._selected)
        try:
            found = await self.plan(structs.replace(request, selection=selection))
        except (ServiceError, BadInput) as error:  # The other sources can still be planned.
            self.gaps.append(f"Whatever is in {request.source} stays. {error}")
            return None
        self._selected += found.selected
        return found
