"""The entry point. It imports little until the arguments are known, so that help is instant."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from sbconsole.commands.parser import HelpAsked, parse
from sbconsole.model.errors import ConsoleError, Exit
from sbconsole.model.text import printable_lines, without_secrets


def main() -> NoReturn:
    try:
        code = run(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # as under `| head`; this also quiets the flush at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = Exit.DONE
    sys.exit(code)


def run(words: Sequence[str]) -> Exit:
    try:
        invocation = parse(words)
        from sbconsole.cli.session import start

        return start(invocation)
    except HelpAsked as help_text:
        print(help_text)
        return Exit.DONE
    except ConsoleError as error:
        complain(str(error))
        return error.exit
    except KeyboardInterrupt:
        return Exit.PARTIAL
    except BrokenPipeError:
        raise
    except Exception as error:
        from sbconsole.model.crashes import describe_crash

        complain(describe_crash(error))
        return Exit.FAILED


def complain(text: str) -> None:
    """To stderr, which may be a terminal that has hung up."""
    with suppress(OSError):
        print(*printable_lines(without_secrets(text)), sep="\n", file=sys.stderr, flush=True)
