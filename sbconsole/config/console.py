"""`[console]`: how the console looks, and its keys."""

from sbconsole.config.section import Section


class Console(Section):
    pass
