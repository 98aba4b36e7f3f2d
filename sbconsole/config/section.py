"""What every table of the config is built from."""

from typing import Annotated

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=0)]


class Duration(float):
    """Seconds, written as a number or like "5m"."""


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    def __repr__(self) -> str:
        return f"<{type(self).__name__} settings>"  # some hold secrets
