"""Commands that look for problems."""

from sbconsole.commands.registry import Command, Parameter, Refresh, Risk, Type, flag

COMMANDS = [
    Command(
        "check",
        "Check whether a failover would work right now.",
        "sbconsole.commands.checks.check:check",
        [
            Parameter("name", "A namespace, alias or group (or all).", Type.NAME, required=False),
            Parameter("--region", "In place of NAME: what if this region were lost now?"),
            Parameter(
                "--fail-on",
                "Exit 5 on a finding at least this severe.",
                default="warning",
                choices=("critical", "warning", "unknown", "info"),
            ),
        ],
        details="A check that cannot read what it needs is unknown, and does not pass. It then "
        "exits 4, unless another finding makes it exit 5.",
        refresh=Refresh.AFTER_A_CHANGE,
    ),
    Command(
        "doctor",
        "Test the connection and the rights to each namespace.",
        "sbconsole.commands.checks.doctor:doctor",
        [Parameter("address", "One namespace, or an entity to try.", Type.ADDRESS, required=False)],
        details="It sends no message and takes no lock. It exits 5 if a test fails.",
        as_remedy="diagnose",
    ),
    Command(
        "selftest",
        "Test our assumptions about Azure on scratch entities.",
        "sbconsole.commands.checks.selftest:selftest",
        [
            Parameter("namespace", "A namespace or an alias.", Type.NAME),
            Parameter("--only", "Run only this probe, or those that match a glob.", many=True),
        ],
        Risk.CHANGE,
        details="It exits 5 if a probe failed, and 4 if one was inconclusive or none could run. "
        "Later plans that depend on a failed probe are refused. The JSON holds no secret, host "
        "or message.",
        blank_result={"probes": []},
    ),
    Command(
        "dedup-audit",
        "Find duplicate, missing and conflicting copies.",
        "sbconsole.commands.checks.dedup_audit:dedup_audit",
        [
            Parameter("targets", "A group, or one or more addresses.", Type.ADDRESS, many=True),
            Parameter(
                "--key",
                "message-id, subject, body or property:NAME (by default, the group's key).",
                reader="sbconsole.model.audit.keys:DuplicateKey.parse",
            ),
            flag("--dlq", "Scan dead letters too."),
            Parameter("--in-flight", "How long a copy may take to arrive.", Type.DURATION, "10s"),
            Parameter("--limit", "The most findings of each kind to list.", Type.COUNT, 10_000),
        ],
        details="It takes no lock. It exits 5 on findings, or else 4 if a scan was cut short.",
        refresh=Refresh.AFTER_A_CHANGE,
    ),
    Command(
        "compare",
        "Show messages side by side.",
        "sbconsole.commands.checks.dedup_audit:compare",
        [Parameter("copies", "Each is ADDRESS:SEQ, or ADDRESS:dlq:SEQ.", Type.ADDRESS, many=True)],
    ),
]
