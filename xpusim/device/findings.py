"""What the checks found."""

import linecache
import sys
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning"]

ERROR_KINDS = (
    "out-of-bounds",
    "use-after-free",
    "double-free",
    "invalid-free",
    "uninitialized-read",
    "host-pointer",
    "wrong-device",
    "misaligned",
    "overlap",
    "race",
    "invalid-handle",
)
WARNING_KINDS = ("leak", "bad-max", "no-data")


@dataclass(slots=True)
class Finding:
    """One mistake in the use of the device. Repeats from the same line fold into `count`."""

    kind: str
    severity: Severity
    call: str
    argument: str | None
    location: str
    """The user's "file:line"."""
    details: tuple[str, ...]
    """The clauses of `message`: what is wrong, then the facts that help to mend it."""
    count: int = 1

    @property
    def message(self) -> str:
        return "; ".join(self.details)

    @property
    def file(self) -> str:
        return self.location if self.line is None else self.location.rpartition(":")[0]

    @property
    def line(self) -> int | None:
        number = self.location.rpartition(":")[2]
        return int(number) if number.isdecimal() else None

    def headline(self) -> str:
        argument = f", argument {self.argument}" if self.argument else ""
        repeats = f" ({self.count} times)" if self.count > 1 else ""
        return f"{self.location}: {self.severity}: {self.kind} in {self.call}{argument}{repeats}"

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.line or 0).strip()
        quoted = [f"    {self.line} | {source}"] if source else []
        what, *notes = self.details
        return "\n".join([self.headline(), *quoted, f"  {what}", *(f"  note: {note}" for note in notes)])


class FindingLog:
    def __init__(self) -> None:
        self._distinct: dict[tuple[str, str, str | None, str, str], Finding] = {}

    def add(self, finding: Finding) -> None:
        key = (finding.kind, finding.call, finding.argument, finding.location, finding.severity)
        if key in self._distinct:
            self._distinct[key].count += 1
        else:
            self._distinct[key] = finding
            print(finding, file=sys.stderr)

    def all(self) -> list[Finding]:
        return list(self._distinct.values())
