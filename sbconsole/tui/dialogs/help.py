"""The help: the keys as they are now mapped, and the commands that are installed."""

from textual.app import ComposeResult
from textual.containers import HorizontalGroup, VerticalGroup

from sbconsole.commands.registry import Risk
from sbconsole.config.console import KEY_GROUPS
from sbconsole.model.report.blocks import Block, Facts
from sbconsole.tui.dialogs.reading import ReadingDialog
from sbconsole.tui.text import key_label
from sbconsole.tui.widgets.blocks import BlockText, Scroller

_COLUMN = 40
_WORDS = [
    ("Fence", "Set an entity to refuse sends or receives."),
    ("Isolate", "Rewrite a topic's rules, so that a replay reaches one subscription alone."),
    ("Stranded", "Left on a side that no longer serves, after a failover."),
    ("Watermark", "The time before which a standby's copies have been processed already."),
]


class HelpDialog(ReadingDialog):
    """The keys in as many columns as fit, then the words that need a gloss and the commands."""

    def __init__(self) -> None:
        super().__init__("Keys and commands", [])
        self._count = 0

    async def on_resize(self) -> None:
        if self._count not in (0, self._fitting):
            await self.recompose()
            self.query_one(Scroller).focus()

    @property
    def _fitting(self) -> int:
        return max(1, min(3, self.app.size.width // _COLUMN))

    def compose_body(self) -> ComposeResult:
        self._count = self._fitting
        columns: list[list[Facts]] = [[] for _ in range(self._count)]
        keys_for = self.app.settings.console.keys_for
        for title, bindings in KEY_GROUPS.items():
            keys = [
                (" ".join(map(key_label, keys_for(action))).ljust(6), binding.meaning)
                for action, binding in bindings.items()
            ]
            shortest = min(columns, key=lambda groups: sum(len(g.items) + 2 for g in groups))
            shortest.append(Facts(keys, title))
        yield HorizontalGroup(*(VerticalGroup(BlockText(c, labels="accent")) for c in columns))
        commands = [c for c in self.app.commands.values() if c.risk is not Risk.LOCAL]
        summaries = [(command.name, command.summary) for command in commands]
        rest: list[Block] = [
            Facts(_WORDS, "Words"),
            Facts(summaries, "Commands, as in a shell. Each takes --help."),
        ]
        yield BlockText(rest, labels="accent")
