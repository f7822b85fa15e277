"""Keeps a trace file equal to its header and the lines of a spool, with the run's notes among them."""

import contextlib
import fcntl
import os
import warnings
from pathlib import Path

from xpusim.schema.text import printable
from xpusim.trace.file import END_LINE
from xpusim.trace.locking import open_unshared
from xpusim.trace.notes import FindingNote, Note, encode_note
from xpusim.trace.spool import Spool, write_all


class Mirror:
    """A file that only this process writes. Each line reaches the operating system as it is appended."""

    def __init__(self, path: Path, header: bytes, spool: Spool) -> None:
        self.path, self._file = open_unshared(path)
        self._header, self._spool = header, spool
        self._write = self._file.write
        self._sent = [-len(header), 0]
        """Where in the spool the latest write began, and how much it took. The header lies before 0.

        `sent[1:] = map(write, ...)` writes and counts in one bytecode, so Ctrl-C cannot come between the two.
        """
        self._is_level = False
        """Whether the file is open, has all that the spool has, and has no end mark."""
        self._has_ended = False
        self._places: dict[int, int | None] = {}
        """Where each finding's line begins, by its id. A pipe has no places."""
        self._unsent: dict[int, FindingNote] = {}
        """The latest counts of a pipe's findings, which wait for its end."""
        try:
            self._send_the_rest()
            self._is_level = True
        except OSError:
            self.abandon()
            raise

    def append(self, line: bytes) -> None:
        """Adds it to the spool and to the file. After Ctrl-C it is in both or in neither."""
        try:
            if self._is_level:
                self._is_level = False
                start, taken = self._sent
                self._spool.append(line)
                self._sent = sent = [start + taken, 0]
                sent[1:] = map(self._write, (line,))
                self._is_level = sent[1] == len(line)
            else:
                self._spool.append(line)
            if not self._is_level:
                self._catch_up()
        except OSError as error:
            self._give_up(error)
        except BaseException:
            self._catch_up()
            raise

    def note(self, note: Note) -> None:
        """It goes to the file alone. A repeat of a finding overwrites its line, so a killed run leaves its count."""
        if self._file.closed:
            return
        line = encode_note(note)
        try:
            if not isinstance(note, FindingNote):
                self._insert(line)
            elif note.id not in self._places:
                self._places[note.id] = self._insert(line)
            elif (place := self._places[note.id]) is None:
                self._unsent[note.id] = note
            else:
                self._overwrite(place, line)
        except OSError as error:
            self._give_up(error)

    def mark_end(self) -> None:
        """Any later line is followed by a mark of its own."""
        while self._unsent:
            _, note = self._unsent.popitem()
            self._places.pop(note.id, None)
            self.note(note)
        if not self._has_ended:
            self._is_level, self._has_ended = False, True
            self._catch_up()

    def close(self) -> None:
        self.mark_end()
        if not self._file.closed:
            with contextlib.suppress(OSError):  # A child that has just forked would keep the lock for a moment.
                fcntl.flock(self._file, fcntl.LOCK_UN)
        self.abandon()

    def abandon(self) -> None:
        """Leaves the file as it is, and its lock to any parent that holds it."""
        self._is_level = False
        with contextlib.suppress(OSError):
            self._file.close()

    def _insert(self, line: bytes) -> int | None:
        """Returns where it begins."""
        self._send_the_rest()
        data = line + END_LINE if self._has_ended else line
        write_all(self._file, data)
        return self._file.tell() - len(data) if self._file.seekable() else None

    def _overwrite(self, place: int, line: bytes) -> None:
        """In append mode, Linux would ignore the place."""
        flags = fcntl.fcntl(self._file, fcntl.F_GETFL)
        try:
            fcntl.fcntl(self._file, fcntl.F_SETFL, flags & ~os.O_APPEND)
            os.pwrite(self._file.fileno(), line, max(place, 0))  # /dev/null is always at 0.
        finally:
            fcntl.fcntl(self._file, fcntl.F_SETFL, flags)

    def _send_the_rest(self) -> None:
        """An unbuffered file may take only part of a write."""
        while (start := sum(self._sent)) < self._spool.size:
            data = self._header[start:] if start < 0 else next(self._spool.blocks(start))
            self._sent = sent = [start, 0]
            sent[1:] = map(self._write, (data,))

    def _catch_up(self) -> None:
        if self._file.closed:
            return
        try:
            self._send_the_rest()
            if self._has_ended:
                self._write(END_LINE)
            self._is_level = not self._has_ended
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        self.abandon()
        warn_of_failure(self.path, error)


def warn_of_failure(path: Path, error: OSError) -> None:
    warnings.warn(printable(f"the trace {path} is incomplete: {error.strerror}"), stacklevel=1)
