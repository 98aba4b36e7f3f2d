"""`check --region`: what if we lost it now?"""

import asyncio
from dataclasses import replace

from sbconsole.commands.failover.schemes import prepare
from sbconsole.model.fleet.resources import region_name
from sbconsole.model.report.blocks import Block, Lines, Report
from sbconsole.model.text import some_of
from sbconsole.operations.checks.check import CheckResult, run_checks
from sbconsole.operations.context import Context
from sbconsole.operations.failover.region import tables
from sbconsole.operations.failover.region.outlook import if_lost, region_findings
from sbconsole.operations.failover.region.survey import survey


async def check_region(context: Context, region: str) -> tuple[CheckResult, Report]:
    """The findings, and what would move."""
    found = await survey(context, region_name(region.strip()))
    result, parts = await asyncio.gather(
        run_checks(context, None, among=found.namespaces), if_lost(found, prepare)
    )
    title, empty = f"If {found.region} were lost now", "No scheme would move."
    remarks = list(tables.plan_legend(parts))
    if found.standbys:
        remarks.append(f"These would lose their standby: {some_of(found.standbys)}.")
    blocks: list[Block] = [
        replace(tables.plan_table(parts), title=title, empty=empty),
        Lines(remarks),
    ]
    data = {
        "region": found.region,
        "namespaces": found.namespaces,
        "schemes": list(map(tables.plan_record, parts)),
        "unprotected": [address for each in found.unprotected.values() for address in each],
        "standbys": found.standbys,
    }
    ours = list(region_findings(found, parts))
    said = {(finding.rule, finding.address) for finding in ours}
    findings = [*ours, *(f for f in result.findings if (f.rule, f.address) not in said)]
    return replace(result, findings=findings), Report(data, blocks)
