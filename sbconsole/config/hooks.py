"""`[hooks.NAME]`: programs to run at the switch points of a failover."""

from sbconsole.config.section import Section


class Hook(Section):
    pass
