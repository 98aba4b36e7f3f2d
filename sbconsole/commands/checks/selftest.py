"""`selftest`: its plan and its report. The JSON names no namespace, so that it can be shared."""

import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import cast

from sbconsole.commands.entities.backup import namespace_named
from sbconsole.model.errors import Exit, ServiceError, StoreUnusable
from sbconsole.model.report.blocks import Block, Column, Facts, Lines, Report, Table, Tone, Toned
from sbconsole.model.report.plans import Plan, Progress
from sbconsole.model.text import count_of
from sbconsole.model.times import show_duration
from sbconsole.operations.changes import Change
from sbconsole.operations.checks.selftest import gate
from sbconsole.operations.checks.selftest.probe import Probe, ProbeResult, Result
from sbconsole.operations.checks.selftest.redaction import Redactor
from sbconsole.operations.checks.selftest.runner import choose_probes, run_probes
from sbconsole.operations.checks.selftest.scratch import (
    IDLE_SECONDS,
    PREFIX,
    Scratch,
    tier_and_name,
)
from sbconsole.operations.context import Context, Operator
from sbconsole.operations.runs import Run
from sbconsole.store.journal import RunKind

_TIMEOUT = 15.0
_TONES = {
    Result.PASSED: Tone.PLAIN,
    Result.SKIPPED: Tone.MUTED,
    Result.INCONCLUSIVE: Tone.WARNING,
}


class _Unattended:
    """The operator of the probes' transfers, which ask nothing, and whose progress is noise."""

    def progress(self, progress: Progress) -> None:
        pass


async def selftest(context: Context, *, namespace: str, only: Sequence[str]) -> Change:
    probes, operator = choose_probes(only), cast(Operator, _Unattended())
    quiet = replace(context, operator=operator, timeout=context.timeout_or(_TIMEOUT))
    try:
        namespace = await namespace_named(context, namespace)
        tier, own_name = await tier_and_name(quiet, namespace)
    except ServiceError as error:
        raise ServiceError(Redactor(context)(str(error))) from None
    redact = Redactor(context, own_name)
    prefix = f"{PREFIX}{secrets.token_hex(4)}-"

    async def execute(run: Run) -> Report:
        notes = Run(run.id, context.journal, lambda _: None, essential=False)
        scratch = Scratch(quiet, notes, namespace, tier, prefix)
        results = await run_probes(scratch, run, probes, redact)
        return _stored(context, namespace, results, _report(scratch, results))

    return Change(
        _plan(namespace, tier, prefix, probes), execute, kind=RunKind.SELFTEST, redact=redact
    )


def _plan(namespace: str, tier: str | None, prefix: str, probes: Sequence[Probe]) -> Plan:
    columns: list[Column[Probe]] = [
        Column("PROBE", lambda probe: probe.name),
        Column("EXPECTED", lambda probe: probe.expected, flexible=True),
        Column("AFFECTS", lambda probe: ", ".join(probe.affects), optional=True),
    ]
    facts = Facts([("Namespace", namespace), ("Tier", tier), ("Scratch entities", f"{prefix}*")])
    effect = (
        f"It makes a few queues and topics at a time on {namespace}, and deletes them, also after "
        f"Ctrl-C. Azure is asked to delete any that stay idle for {show_duration(IDLE_SECONDS)}. "
        "Nothing that is there now is changed. It takes up to two minutes."
    )
    warnings = []
    if tier == "Basic":
        warnings.append("Basic may not delete idle entities, so a kill -9 could leave some behind.")
    data = {
        "tier": tier,
        "prefix": prefix,
        "versions": {package: version(package) for package in ("sbconsole", "azure-servicebus")},
        "probes": [
            {"name": p.name, "result": None, "expected": p.expected, "affects": p.affects}
            for p in probes
        ],
    }
    title = f"Run {count_of(len(probes), 'probe')} on scratch entities"
    blocks: list[Block] = [facts, Table(columns, probes), Lines([effect])]
    return Plan(title, [namespace], blocks, warnings, data=data)


def _report(scratch: Scratch, results: Sequence[ProbeResult]) -> Report:
    counts = Counter(found.result for found in results)
    summary = ", ".join(f"{counts[result]} {result}" for result in Result if counts[result])
    failures = [_failure(found) for found in results if found.result is Result.FAILED]
    others = [
        Facts(
            [(r.name, Toned(r.happened, tone)) for r in results if r.result is kind], kind.title()
        )
        for kind, tone in _TONES.items()
        if counts[kind]
    ]
    left_behind = sorted(address.path for address in scratch.remaining)
    notes = []
    if counts[Result.FAILED]:
        notes.append(
            f"Plans on {scratch.namespace} that depend on a failed probe are now refused, unless "
            f"given {gate.OVERRIDE}. The output of -o json is fit for a bug report."
        )
    if was_shut_out := scratch.refused and not scratch.made:
        notes.append(
            "No scratch entity could be made. That needs the Manage right or the Data Owner role, "
            "on a namespace that is not a Geo-DR secondary."
        )
    if left_behind:
        notes.append(f"These could not be deleted, and may remain: {', '.join(left_behind)}")
    is_partial = counts[Result.INCONCLUSIVE] or left_behind or was_shut_out
    return Report(
        {"probes": list(map(asdict, results)), "left_behind": left_behind},
        [*others, *failures, Lines([f"{summary}."])],
        records="probes",
        notes=notes,
        exit=Exit.FINDINGS if failures else Exit.PARTIAL if is_partial else Exit.DONE,
    )


def _failure(found: ProbeResult) -> Lines:
    lines: list[Toned | str] = [
        f"Expected: {found.expected}",
        Toned(f"Happened: {found.happened}", Tone.CRITICAL),
        f"Affects: {', '.join(found.affects)}",
    ]
    return Lines(lines, title=f"{found.name} failed")


def _stored(
    context: Context, namespace: str, results: Sequence[ProbeResult], report: Report
) -> Report:
    try:
        gate.record(context, namespace, results)
    except StoreUnusable as error:
        note = f"The results were not stored. {error} If it is damaged, delete it."
        code = Exit.worst(report.exit, Exit.PARTIAL)
        return replace(report, notes=[*report.notes, note], exit=code)
    return report
