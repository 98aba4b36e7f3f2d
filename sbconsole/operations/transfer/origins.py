"""The name by which the journal and a copy's stamps know a source."""

from pathlib import Path

from sbconsole.model.address import MessageSource
from sbconsole.operations.context import Context
from sbconsole.operations.messages.archives import file_digest


def origin_of(context: Context, source: MessageSource | Path) -> str:
    """Identifies the source itself, since a config's name or a file's path can be reused."""
    if isinstance(source, Path):
        return file_digest(source)
    return f"{context.azure.access(source.address.namespace).host}/{source.link_path}"
