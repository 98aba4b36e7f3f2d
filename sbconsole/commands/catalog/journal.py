"""Commands on the journal, and on the other records that one shift leaves for the next."""

from dataclasses import replace

from sbconsole.commands.catalog.messages import ACCEPT_DATA_LOSS, NO_TRANSFER, RATE
from sbconsole.commands.registry import Command, Parameter, Refresh, Risk, Type, flag

_RUN = Parameter("run", "A run's id.", Type.RUN, required=False)
_WHICH = [_RUN, flag("--last", "Choose the newest run that this command can apply to.")]

COMMANDS = [
    Command(
        "journal list",
        "List who did what and when, newest first.",
        "sbconsole.commands.journal.runs:list_runs",
        [Parameter("--limit", "How many runs.", Type.COUNT, default=100)],
        refresh=Refresh.ALWAYS,
        needs_azure=False,
    ),
    Command(
        "journal show",
        "Show a run's timeline and result.",
        "sbconsole.commands.journal.runs:show",
        [*_WHICH, flag("--markdown", "Print it as Markdown, for a postmortem.")],
        refresh=Refresh.ALWAYS,
        needs_azure=False,
        as_remedy="open",
    ),
    Command(
        "journal follow",
        "Print a run's progress until it ends, and exit as it did.",
        "sbconsole.commands.journal.follow:follow",
        [replace(_RUN, help="A run's id; by default, the newest.")],
        needs_azure=False,
    ),
    Command(
        "journal resume",
        "Finish a run that was interrupted.",
        "sbconsole.commands.journal.runs:resume",
        [*_WHICH, RATE, replace(ACCEPT_DATA_LOSS, help="Go on although a message could be lost.")],
        Risk.CHANGE,
        blank_result=NO_TRANSFER,
        as_remedy="resume",
    ),
    Command(
        "journal stop",
        "Ask a run to stop at its next safe point.",
        "sbconsole.commands.journal.runs:stop",
        _WHICH,
        needs_azure=False,
    ),
    Command(
        "journal abandon",
        "Give up an unfinished run, and release what it claimed.",
        "sbconsole.commands.journal.runs:abandon",
        _WHICH,
        Risk.CHANGE,
    ),
    Command(
        "journal export",
        "Write the messages that a run journalled to an archive.",
        "sbconsole.commands.messages.export:export_journalled",
        [replace(_RUN, required=True), Parameter("file", "A new JSON Lines file.", Type.FILE)],
        needs_azure=False,
    ),
    Command(
        "journal prune",
        "Delete the message bodies that old runs journalled.",
        "sbconsole.commands.messages.export:prune",
        [Parameter("--older-than", "The age; by default, journal.keep_bodies.", Type.DURATION)],
        Risk.CHANGE,
    ),
]

HANDOVER = [
    Command(
        "ack",
        "Quiet a finding until that expires or the finding gets worse.",
        "sbconsole.commands.journal.notes:ack",
        [
            Parameter("address", "What the finding is about, or a pattern.", Type.ADDRESS),
            Parameter("--note", "Why it can wait, or who has it."),
            Parameter("--for", "How long; by default, 2h.", Type.DURATION, keyword="span"),
            Parameter("--rule", "Only the finding of this rule, such as dead-letters."),
            flag("--clear", "Lift the acknowledgement."),
        ],
        details="It is a record in the state folder, so it has no plan and is allowed when "
        "read-only.",
        writes_a_record=True,
    ),
    Command(
        "note",
        "Write a note for the report.",
        "sbconsole.commands.journal.notes:note",
        [Parameter("text", "What the next shift should know.")],
        needs_azure=False,
        writes_a_record=True,
    ),
    Command(
        "report",
        "Write what happened, and what is still owed, in Markdown.",
        "sbconsole.commands.journal.report:report",
        [Parameter("--since", "From this time, or this long ago.", Type.MOMENT, default="12h")],
        details="It exits 4 if a namespace or a log could not be read, and says which.",
        refresh=Refresh.AFTER_A_CHANGE,
    ),
]
