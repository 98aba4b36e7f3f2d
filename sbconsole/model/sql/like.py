"""LIKE patterns."""

import re
from functools import lru_cache

from sbconsole.model.sql.errors import EvaluationError


@lru_cache(maxsize=1024)
def like_pattern(pattern: str, escape: str | None = None) -> re.Pattern[str]:
    """An expression for `fullmatch` that never revisits a `%`, so it cannot take exponential time.

    The leftmost place for each run between two `%` is always as good as any later one.
    """
    if escape is not None and len(escape) != 1:
        raise EvaluationError("ESCAPE takes exactly one character")
    runs = [""]
    characters = iter(pattern)
    for character in characters:
        if character == escape:
            escaped = next(characters, None)
            if escaped is None:
                raise EvaluationError("the pattern ends with its escape character")
            runs[-1] += re.escape(escaped)
        elif character == "%":
            runs.append("")
        else:
            runs[-1] += "." if character == "_" else re.escape(character)
    middle = "".join(f"(?>.*?{run})" for run in runs[1:-1] if run)
    tail = f".*{runs[-1]}" if len(runs) > 1 else ""
    return re.compile(runs[0] + middle + tail, re.DOTALL)
