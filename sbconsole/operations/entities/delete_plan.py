"""The plan of `entity delete`: what the entity holds, what depends on it, and the guards."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sbconsole.azure.entity_keys import policies
from sbconsole.model.errors import BadInput, Refusal, Refused, WayOut
from sbconsole.model.fleet.entities import Entity, Kind
from sbconsole.model.report.blocks import Cell, Facts, Report, Tone, Toned
from sbconsole.model.report.plans import Plan
from sbconsole.model.text import command_line, count_of
from sbconsole.operations.changes import Change
from sbconsole.operations.context import Context
from sbconsole.operations.entities import consequences
from sbconsole.operations.entities.backup import read_family
from sbconsole.operations.entities.delete import DeleteRequest, Deletion
from sbconsole.operations.entities.forwarding import forwarders_by_target
from sbconsole.operations.entities.read_back import read_description
from sbconsole.operations.failover.geodr import inventory
from sbconsole.operations.messages.archives import default_archive
from sbconsole.operations.runs import Run
from sbconsole.operations.transfer.origins import origin_of
from sbconsole.store.journal import RunKind

_MOST_NAMED = 8
_ACCEPT = "--accept-data-loss"


async def plan_deletion(
    context: Context,
    entity: Entity,
    archive: Path | None,
    *,
    keeps_messages: bool,
    accept_data_loss: bool,
) -> Change:
    address, namespace = entity.address, entity.address.namespace
    usual = default_archive(context.state_dir, address).with_suffix("")
    folder = _unused_folder(archive) if archive else usual
    reading = await consequences.read_namespace(context, namespace)
    family = await read_family(context, address)
    held = await inventory.read_inventory(context, family, ())
    messages = held.messages
    forwarders = forwarders_by_target(list(reading.entities.values())).get(address, [])
    request = DeleteRequest(entity, folder, keeps_messages, accept_data_loss, bool(forwarders))

    async def recheck() -> None:
        current = await read_family(context, address)
        if _setup(current) != _setup(family):
            raise Refused(f"{address} has changed since the plan was made.")
        if not keeps_messages and sum(each.held for each in current) > messages:
            raise Refused(f"{address} holds more messages than the plan showed.")

    async def execute(run: Run) -> Report:
        return await Deletion(context, request, run).execute()

    refusals = list(_losses(family, held)) if keeps_messages else []
    warnings = [refusal.cause for refusal in refusals] if accept_data_loss else []
    refusals = [] if accept_data_loss else refusals
    if keeps_messages and not (archive or context.settings.namespaces[namespace].journal_bodies):
        ways = WayOut("--archive", metavar="FOLDER"), "--no-archive"
        cause = f"{namespace} keeps bodies out of the state folder."
        refusals.append(Refusal(cause, *ways, advice="Give --archive FOLDER, or --no-archive."))
    warnings += _consequences(request, family, messages, forwarders)
    if names := policies(await read_description(context, address)):
        warnings.append(f"An undo gives new keys to its access policies: {', '.join(names)}.")
    warnings += consequences.elsewhere(context, reading, address)
    warnings.append(consequences.INFRASTRUCTURE_CODE)
    data = {"address": address, "kind": entity.kind, "messages": messages, "folder": folder}
    facts = Facts(list(_facts(request, family, held)))
    plan = Plan(f"Delete {entity.kind} {address}", [namespace], [facts], warnings, refusals, data)
    # These are what a transfer claims, so neither starts while the other is unfinished.
    claims = [origin_of(context, source) for e in family for source in inventory.sources_of(e)]
    return Change(plan, execute, recheck, RunKind.ENTITY_CHANGE, claims=claims)


def _unused_folder(path: Path) -> Path:
    try:
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise BadInput(f"{path} exists already. Name a new folder, or an empty one.")
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}.") from None
    return path.absolute()


def _setup(family: Sequence[Entity]) -> dict[str, object]:
    return {entity.address: entity.definition for entity in family}


def _facts(
    request: DeleteRequest, family: Sequence[Entity], held: inventory.Inventory
) -> Iterator[tuple[str, Cell]]:
    if names := [entity.address.subscription or "" for entity in family[1:]]:
        yield "With it go", f"{count_of(len(names), 'subscription')}: {_some(names)}"
    dead = sum(each.messages for each in held.holdings if each.place.is_dead_letters)
    holds = f"{count_of(held.messages - dead, 'message')} and {count_of(dead, 'dead letter')}"
    is_unknown = any(entity.is_limited for entity in family)
    yield (
        "It holds",
        None if is_unknown else Toned(holds, Tone.WARNING if held.messages else Tone.PLAIN),
    )
    yield "Saved first", "its definition" + " and every message" * request.keeps_messages
    yield "Saved in", str(request.folder)


def _losses(family: Sequence[Entity], held: inventory.Inventory) -> Iterator[Refusal]:
    causes = [inventory.limited(entity) for entity in family[:1] if entity.is_limited]
    causes += [holding.doubt for holding in held.unseen if holding.messages and holding.doubt]
    if family[0].keys_hidden:
        causes.append(
            "It has shared access keys that this sign-in may not read, so it cannot be fenced, "
            "and a message that is sent at the last moment would be lost."
        )
    return (
        Refusal(cause, _ACCEPT, advice=f"To delete it anyway, give {_ACCEPT}.") for cause in causes
    )


def _consequences(
    request: DeleteRequest, family: Sequence[Entity], messages: int, forwarders: Sequence[Entity]
) -> Iterator[str]:
    if not request.keeps_messages:
        yield f"No copy is kept: {count_of(messages, 'message')} will be LOST."
    if request.entity.kind is Kind.SUBSCRIPTION:
        yield "Its consumers get errors. Messages that only it matches are DROPPED from then on."
    else:
        yield "Its senders and consumers get errors from then on."
    if any(entity.definition.requires_session for entity in family):
        yield "The state of its sessions is not saved, and will be LOST. See it with: session list"
    if forwarders:
        names = _some([entity.address for entity in forwarders])
        look = command_line("show", forwarders[0].address)
        yield f"What these forward to it will be held up or dead-lettered: {names}. See: {look}"


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + ", …" * (len(names) > _MOST_NAMED)
