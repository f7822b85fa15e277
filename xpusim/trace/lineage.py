"""Which run a process belongs to, as Linux tells it. A parent that never imports xpusim leaves no other sign."""

import contextlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

_FORKED_WITHOUT_EXEC = 0x40


class Process(NamedTuple):
    id: int
    parent: int
    group: int
    terminal: int
    flags: int
    start_ticks: int

    @classmethod
    def read(cls, id: int) -> "Process":
        """Raises OSError if there is none. The fields are those of proc_pid_stat(5), after the name."""
        fields = Path(f"/proc/{id}/stat").read_bytes().rpartition(b")")[2].split()
        return cls(id, *(int(fields[index]) for index in (1, 2, 4, 6, 19)))

    @property
    def name(self) -> str:
        """No later process with the same id has it."""
        return f"{self.id}-{self.start_ticks}"


def is_running(name: str) -> bool:
    try:
        return Process.read(int(name.partition("-")[0])).name == name
    except (OSError, ValueError):
        return False


def first_of_run(setting: str | None) -> Process:
    """The ancestor that this process is a worker of, or else itself.

    A worker is a fork, a child of `multiprocessing`, or a child of a process that was started with `setting`, a
    "NAME=value", in its environment.
    """
    multiprocessing = sys.modules.get("multiprocessing")
    starter = multiprocessing and multiprocessing.parent_process()
    process = Process.read(os.getpid())
    with contextlib.suppress(OSError):  # The next one has ended, or is another user's.
        if starter:
            process = Process.read(starter.pid)
        while _works_for(process, parent := Process.read(process.parent), setting):
            process = parent
    return process


def _works_for(process: Process, parent: Process, setting: str | None) -> bool:
    if process.flags & _FORKED_WITHOUT_EXEC:
        return True
    # An interactive shell gives each command a process group, and each is a run of its own.
    if setting is None or (process.terminal and process.group != parent.group):
        return False
    return os.fsencode(setting) in Path(f"/proc/{parent.id}/environ").read_bytes().split(b"\0")
