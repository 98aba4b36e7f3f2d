"""A screen as text, compared with the file that pins it, whatever the clock and the load."""

import re
from pathlib import Path

FOLDER = Path(__file__).parent / "goldens"
_DRIFT = 4  # columns by which a word may move, as the ages and rates beside it widen

_INK = re.compile(r"[▁-█▐\u2800-\u28ff]")  # sparklines, charts and scrollbars
_TIME_AXIS = re.compile(r"(?<= )\d\d:\d\d(?=[ │])")
_TIMES = re.compile(r"\d\d:\d\d(:\d\d)?|\d{4}-\d\d-\d\d|\b\d{4}-\d{4,6}(-\w+)?")  # and run ids
_AGES = re.compile(r"(?<![\w.#])(\d+m \d+s|\d+(\.\d+)? ?m?s)\b")
_CUT_WORD = re.compile(r"\S*…(?= )")
_WORD = re.compile(r"[^ ─━]+")


def masked(text):
    """Without what moves with the clock. Every line keeps its width."""
    text = _TIME_AXIS.sub("     ", _INK.sub(" ", text)).replace("┬", "─")
    text = _TIMES.sub(lambda found: re.sub(r"\w", "0", found[0]), text)
    text = _AGES.sub(lambda found: "#s".rjust(len(found[0])), text)
    return "".join(f"{line.rstrip()}\n" for line in text.split("\n"))


def alike(screen, golden):
    """The same words on the same lines, and in nearly the same columns."""
    ours, theirs = _words(screen), _words(golden)
    return len(ours) == len(theirs) and all(
        one[:2] == other[:2] and abs(one[2] - other[2]) <= _DRIFT
        for one, other in zip(ours, theirs, strict=True)
    )


def _words(text):
    """A word that is cut counts only as a cut, since the ages beside it move the cut."""
    lines = enumerate(_CUT_WORD.sub(lambda cut: "…".ljust(len(cut[0])), text).split("\n"))
    return [(word[0], y, word.start()) for y, line in lines for word in _WORD.finditer(line)]
