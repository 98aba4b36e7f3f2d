"""The themes and plugins that ship with sbconsole."""

from pathlib import Path
from typing import Literal

_PACKAGE = Path(__file__).parent.parent


def folder(name: Literal["themes", "plugins"]) -> Path:
    """Where they are: inside the package once it is installed, beside it in a checkout."""
    installed = _PACKAGE / "bundled" / name
    return installed if installed.is_dir() else _PACKAGE.parent / name
