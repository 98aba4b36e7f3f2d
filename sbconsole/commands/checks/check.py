"""`check`: would a failover work right now?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from sbconsole.commands.plugins.loading import installed, plugin_findings
from sbconsole.model.errors import BadInput
from sbconsole.model.fleet.findings import Finding, Severity, exit_for
from sbconsole.model.report.blocks import Block, Facts, Lines, Report, Tone, Toned
from sbconsole.model.text import count_of
from sbconsole.operations.checks.check import CheckResult, in_order, run_checks
from sbconsole.operations.checks.evidence import Scope
from sbconsole.operations.context import Context


async def check(
    context: Context, *, name: str | None, fail_on: str, region: str | None = None
) -> Report:
    if region is None:
        return _report(context, await run_checks(context, name), fail_on)
    if name or not region.strip():
        raise BadInput("Give one of the two: check NAME, or check --region REGION.")
    from sbconsole.commands.checks.region import check_region

    result, outlook = await check_region(context, region)
    report = _report(context, result, fail_on)
    blocks = [*outlook.blocks, *report.blocks]
    return replace(report, data={**outlook.data, **report.data}, blocks=blocks)


def _report(context: Context, result: CheckResult, fail_on: str) -> Report:
    reason_for = context.settings.checks.reason_to_silence
    found = in_order([*result.findings, *_from_plugins(result)])
    findings = [finding for finding in found if not reason_for(finding)]
    silenced = [finding for finding in found if reason_for(finding)]
    data = {
        "findings": findings,
        "silenced": [{**structs.asdict(f), "reason": reason_for(f)} for f in silenced],
    }
    blocks: list[Block] = [Lines([_summary(findings, result.scope)]), *map(_shown, findings)]
    if silenced:
        lines = [Toned(f"{f.rule} {f.address}: {reason_for(f)}", Tone.MUTED) for f in silenced]
        blocks.append(Lines(lines, title="SILENCED"))
    code = exit_for(findings, Severity(fail_on))
    return Report(data, blocks, records="findings", notes=installed().problems, exit=code)


def _from_plugins(result: CheckResult) -> list[Finding]:
    """The plugins' findings. They see only the namespaces that were asked about."""
    return plugin_findings(result.snapshot, result.scope.to_read)


def _summary(findings: Sequence[Finding], scope: Scope) -> Toned:
    sizes = {"namespace": scope.to_read, "pairing": scope.pairs, "group": scope.groups}
    checked = ", ".join(count_of(len(items), noun) for noun, items in sizes.items() if items)
    counts = Counter(finding.severity for finding in findings)
    found = ", ".join(f"{count:,} {severity}" for severity, count in counts.items())
    tone = findings[0].severity.label.tone if findings else Tone.GOOD
    return Toned(f"Checked {checked or 'nothing'}: {found or 'no findings'}.", tone)


def _shown(finding: Finding) -> Facts:
    """As facts, since a table's row would cut the message and the fix short."""
    label, tone = finding.severity.label
    heading = Toned(f"{finding.address}  [{finding.rule}]", tone)
    return Facts([(str(label), heading), ("", finding.message), ("Fix", finding.fix)])
