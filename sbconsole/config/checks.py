"""`[checks]`: how `check` judges this fleet."""

from sbconsole.config.section import Section


class Checks(Section):
    pass
