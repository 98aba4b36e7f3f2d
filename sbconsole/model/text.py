"""Makes outside text safe to show, and writes counts and command lines."""

import re
import shlex
from collections.abc import Sequence

# Control characters, lone surrogates, and the marks that reorder or break a line.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_SECRETS = re.compile(
    r"(SharedAccessKey\s*=\s*|SharedAccessSignature\s*=\s*|\bsig=|\bBearer\s+)[^\s;&'\"]+"
    r"|(://[^/\s:@]+:)[^/\s]+(?=@)"
    r"|\beyJ[\w-]+\.[\w-]+\.[\w-]*",
    re.IGNORECASE,
)


def printable(text: str) -> str:
    """One line that a terminal can only display: control characters are spelled out."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> list[str]:
    return [printable(line.removesuffix("\r").expandtabs(4)) for line in text.split("\n")]


def without_secrets(text: str) -> str:
    """Keys, signatures, tokens and passwords in URLs, replaced."""
    return _SECRETS.sub(lambda found: f"{found[1] or found[2] or ''}***", text)


def count_of(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some_of(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and a count of the rest."""
    more = f" and {len(names) - most:,} more" if names[most:] else ""
    return ", ".join(names[:most]) + more


def command_line(*words: object) -> str:
    """A line that the `:` bar and a shell both read back as these words."""
    return " ".join(map(_quoted, map(str, words)))


def _quoted(word: str) -> str:
    # Filters are full of single quotes, and read better inside double ones.
    if "'" in word and not re.search(r'["$`\\!]', word):
        return f'"{word}"'
    return shlex.quote(word)
