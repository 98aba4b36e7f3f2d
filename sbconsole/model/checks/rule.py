"""How a rule of `check` is declared."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from sbconsole.model.checks.evidence import Evidence
from sbconsole.model.fleet.findings import Finding, Severity


class Hit(NamedTuple):
    """A problem that a rule found at one address."""

    address: str
    problem: str
    severity: Severity | None = None  # where it is not the rule's own
    name: str = ""
    """Stands for `{name}` in the fix: the group, alias or namespace to act on."""
    fix: str = ""  # where it is not the rule's own


class Unknown(NamedTuple):
    """The rule could not be applied, which is not the same as passing it."""

    address: str
    cause: str
    fix: str = "Run sbconsole doctor to see what is in the way, or silence this rule."


Test = Callable[[Evidence], Iterable[Hit | Unknown]]


@dataclass(frozen=True)
class Check:
    """A rule of `check`: its test, what follows from a hit, and how to fix it."""

    name: str
    """Stable: scripts and the config's silences use it."""
    severity: Severity
    test: Test
    consequence: str
    fix: str

    def findings(self, evidence: Evidence) -> list[Finding]:
        return [self._finding(result) for result in dict.fromkeys(self.test(evidence))]

    def _finding(self, result: Hit | Unknown) -> Finding:
        if isinstance(result, Unknown):
            message = f"Not checked. {result.cause}"
            return Finding(self.name, Severity.UNKNOWN, result.address, message, result.fix)
        return Finding(
            self.name,
            result.severity or self.severity,
            result.address,
            f"{result.problem} {self.consequence}",
            (result.fix or self.fix).format(name=result.name),
        )


def line_that_fixes(finding: Finding) -> str:
    """A fix that has a command line ends with it, after a colon and the program's name."""
    return finding.fix.partition(": sbconsole ")[2]


def check(name: str, severity: Severity, consequence: str, fix: str) -> Callable[[Test], Check]:
    """Declares the function below it as a rule."""
    return lambda test: Check(name, severity, test, consequence, fix)
