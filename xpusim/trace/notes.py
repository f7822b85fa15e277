"""The lines of a trace that say how its run fared. They are no records, so no replay ever sees one."""

import signal
from typing import Literal, Self

import msgspec

from xpusim.schema.work import Positive

TYPE_PREFIX = b'"run_'
"""How the `type` of every note begins, so that a reader finds them without decoding the records."""
_COUNT_WIDTH = 19


class FindingNote(msgspec.Struct, frozen=True, tag_field="type", tag="run_finding"):
    id: int
    """A later note with the same one replaces this."""
    kind: str
    severity: Literal["error", "warning"]
    call: str
    argument: str | None
    site: str
    message: str
    count: Positive


class Failure(msgspec.Struct, frozen=True, omit_defaults=True, tag_field="type", tag="run_failure"):
    cause: Literal["exception", "exit", "interrupt", "signal"]
    number: int = 0
    """The exit status, or the signal."""
    message: str = ""
    site: str = ""

    @classmethod
    def of_status(cls, status: int) -> Self | None:
        """From a process's status, which is -N for signal N."""
        if status == -signal.SIGINT:
            return cls("interrupt")
        return cls("exit" if status > 0 else "signal", abs(status)) if status else None


Note = FindingNote | Failure


def encode_note(note: Note) -> bytes:
    """A finding's line has the same length whatever its count, so that a repeat can overwrite it."""
    padding = _COUNT_WIDTH - len(str(note.count)) if isinstance(note, FindingNote) else 0
    return msgspec.json.encode(note) + b" " * padding + b"\n"
