"""What the checks found."""

import fnmatch
import json
import linecache
import os
import re
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import IO, Any, Literal

import msgspec

from xpusim.checks import run_log
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import encodable, printable
from xpusim.trace.notes import FindingNote

Severity = Literal["error", "warning"]

HOST_ERROR_KINDS = (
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
_CLUSTER_ERROR_KINDS = ("over-capacity", "bad-size", "address-space", "barrier-mismatch", "endless-kernel")
ERROR_KINDS = (*HOST_ERROR_KINDS, *_CLUSTER_ERROR_KINDS, "collective-mismatch", "deadlock")
WARNING_KINDS = ("leak", "bad-max", "no-data", "missing-fence")

_PLACE = re.compile(r"(.+?):(\d+)(?: \(.*\))?", re.DOTALL)


@dataclass(slots=True)
class Finding:
    """One mistake in the use of the device. Repeats from the same line fold into `count`."""

    kind: str
    severity: Severity
    call: str
    argument: str | None
    location: str
    """The user's "file:line". From C or C++ the function follows in brackets."""
    details: tuple[str, ...]
    """The clauses of `message`: what is wrong, then the facts that help to mend it."""
    count: int = 1

    @property
    def message(self) -> str:
        return "; ".join(self.details)

    @property
    def file(self) -> str:
        place = _PLACE.fullmatch(self.location)
        return place[1] if place else self.location

    @property
    def line(self) -> int | None:
        place = _PLACE.fullmatch(self.location)
        return int(place[2]) if place else None

    def as_dict(self) -> dict[str, Any]:
        names = ("kind", "severity", "message", "call", "argument", "location", "file", "line", "count")
        return {name: getattr(self, name) for name in names}

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.line or 0).strip()
        quoted = [f"    {self.line} | {source}"] if source else []
        what, *notes = self.details
        lines = [*quoted, f"  {what}", *(f"  note: {note}" for note in notes)]
        return "\n".join([headline(self), *map(printable, lines)])


def headline(finding: Finding) -> str:
    argument = f", argument {finding.argument}" if finding.argument else ""
    repeats = f" ({finding.count} times)" if finding.count > 1 else ""
    return printable(f"{finding.location}: {finding.severity}: {finding.kind} in {finding.call}{argument}{repeats}")


@dataclass(frozen=True)
class Pattern:
    """Selects findings. Each field is a glob, and `location` is a "file" or "file:line" with or without its folders."""

    kind: str = "*"
    call: str = "*"
    location: str = "*"

    def __post_init__(self) -> None:
        if not fnmatch.filter(ERROR_KINDS + WARNING_KINDS, self.kind):
            raise InvalidArgument(f"{self.kind!r} is no kind of finding: {', '.join(ERROR_KINDS + WARNING_KINDS)}")

    @classmethod
    def parse(cls, text: str) -> "Pattern":
        """`KIND[:CALL][@LOCATION]`"""
        what, _, location = text.partition("@")
        kind, _, call = what.partition(":")
        return cls(kind.strip() or "*", call.strip() or "*", location.strip() or "*")

    def matches(self, finding: Finding) -> bool:
        places = (finding.location, finding.file, f"{finding.file}:{finding.line}")
        located = any(fnmatch.filter(places, folders + self.location) for folders in ("", "*/"))
        return located and fnmatch.fnmatch(finding.kind, self.kind) and fnmatch.fnmatch(finding.call, self.call)


class _Entry(msgspec.Struct):
    """A finding as `xpusim run` is told of it. Later entries with the same `name` only raise its count."""

    name: str
    process: int
    finding: Finding


class FindingLog:
    def __init__(self, suppressions: Iterable[Pattern], note: Callable[[FindingNote], object]) -> None:
        self.suppressions = list(suppressions)
        self._distinct: dict[tuple[str, str, str | None, str, str], _Entry] = {}
        self._note = note
        self._noted: dict[str, FindingNote] = {}
        """What the trace has of each entry, by its name."""

    def add(self, finding: Finding) -> bool:
        """Returns False if it is suppressed."""
        if any(pattern.matches(finding) for pattern in self.suppressions):
            return False
        key = (finding.kind, finding.call, finding.argument, finding.location, finding.severity)
        if key in self._distinct:
            self._distinct[key].finding.count += 1
        else:
            entry = self._distinct[key] = _Entry(os.urandom(8).hex(), os.getpid(), finding)
            run_log.add(msgspec.to_builtins(entry))
            print(f"{finding}\n", end="", file=sys.stderr)  # One write, so that ranks' findings do not run together.
        self._note_in_trace(self._distinct[key])
        return True

    def fork(self) -> None:
        """Call in a forked child, whose trace counts only what happens from here on."""
        self._noted.clear()

    def _note_in_trace(self, entry: _Entry) -> None:
        if earlier := self._noted.get(entry.name):
            note = msgspec.structs.replace(earlier, count=earlier.count + 1)
        else:
            found = entry.finding
            call, site, message = map(encodable, (found.call, found.location, found.message))
            argument = found.argument and encodable(found.argument)
            note = FindingNote(len(self._noted), found.kind, found.severity, call, argument, site, message, 1)
        self._noted[entry.name] = note
        self._note(note)

    def all(self) -> list[Finding]:
        return [entry.finding for entry in list(self._distinct.values())]

    def share_counts(self) -> None:
        """Tell `xpusim run` of the repeats, which are too many to send one by one."""
        for entry in list(self._distinct.values()):
            if entry.finding.count > 1:
                run_log.add(msgspec.to_builtins(entry))


def as_json(findings: Iterable[Finding]) -> str:
    return json.dumps([finding.as_dict() for finding in findings], indent=2)


def read_run_log(log: IO[bytes]) -> list[tuple[int, Finding]]:
    """Each finding of a run, after the id of the process that made it."""
    entries: dict[str, _Entry] = {}
    for entry in msgspec.convert([each for each in run_log.entries(log) if "finding" in each], list[_Entry]):
        first = entries.setdefault(entry.name, entry).finding
        first.count = max(first.count, entry.finding.count)
    return [(entry.process, entry.finding) for entry in entries.values()]
