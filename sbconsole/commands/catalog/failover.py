"""Commands that fail over to the secondary, and back."""

from sbconsole.commands.registry import Command, Parameter, Risk, Type, flag

_NAME = Parameter(
    "name", "A Geo-DR alias, a geo-replicated namespace or a group.", Type.NAME, required=False
)
_WHOLE_REGION = [
    Parameter("--region", "In place of NAME: every scheme of this region, in one plan."),
    Parameter("--only", "With --region: only this scheme, or glob. May be repeated.", many=True),
    Parameter("--except", "With --region: not this one.", many=True, keyword="excepted"),
]
_FORCE = flag("--force", "Do not wait for the primary. Needs --accept-data-loss.")
_REGION = Parameter("--to", "Geo-Replication: the region to promote, if ARM cannot say.", Type.NAME)
_MEMBER = Parameter(
    "--from", "Groups: the member that leaves service, or left it.", Type.NAME, keyword="member"
)
_REPEATS = [
    Parameter("--watermark", "Active-passive: older copies count as repeats.", Type.MOMENT),
    flag("--drop-repeats", "Active-passive: archive the repeats, then remove them."),
]
_PAIRING = [
    Parameter(
        "--stranded",
        "For messages on the side that was left.",
        choices=("move", "archive"),
    ),
    flag("--delete-entities", "Geo-DR: empty a namespace, which pairing needs."),
    Parameter("--to", "The old primary, if this journal does not know it.", Type.NAME),
    Parameter("--partner", "Geo-DR: pair with this empty namespace; delete nothing.", Type.NAME),
    flag("--trust-zero-counts", "Geo-DR: delete what cannot be peeked, if it counts zero."),
    flag("--assume-no-locks", "Geo-DR: go on although you may not list resource locks."),
]
_SHARED = [
    flag("--accept-data-loss", "Go on although messages could be lost."),
    Parameter("--expect-primary", "Refuse unless this is the primary now.", Type.NAME),
    Parameter("--stop-after", "Pause after this step of the plan."),
    flag("--adopt-fences", "Treat the fences that another run left as this run's own."),
    Parameter("--keep-fence", "The path of an entity that is closed on purpose.", many=True),
]
_SKIP_HOOK = Parameter("--skip-hook", "Leave out this hook. May be repeated.", many=True)
_AGAIN = "If it is interrupted, run the same command again to continue where it stopped."


COMMANDS = [
    Command(
        "failover",
        "Make the secondary the primary, step by step.",
        "sbconsole.commands.failover.schemes:failover",
        [_NAME, *_WHOLE_REGION, _FORCE, _REGION, _MEMBER, *_REPEATS, *_SHARED, _SKIP_HOOK],
        Risk.CHANGE,
        details=_AGAIN,
        as_remedy="fail over",
    ),
    Command(
        "failback",
        "Return to the old primary, accounting for every message.",
        "sbconsole.commands.failover.schemes:failback",
        [_NAME, *_WHOLE_REGION, *_PAIRING, _FORCE, _MEMBER, *_REPEATS, *_SHARED, _SKIP_HOOK],
        Risk.CHANGE,
        details=_AGAIN,
        as_remedy="fail back",
    ),
    Command(
        "reprotect",
        "Pair a Geo-DR alias again after a failover.",
        "sbconsole.commands.failover.schemes:reprotect",
        [Parameter("name", "A Geo-DR alias.", Type.NAME), *_PAIRING, *_SHARED],
        Risk.CHANGE,
        details=_AGAIN,
        as_remedy="pair again",
    ),
]
