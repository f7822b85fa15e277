"""Runs clang, and passes on what it says about a file once, though both passes say it."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import NoReturn

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# The column is left out, since the rewritten text of a line may differ between the passes.
_HEADLINE = re.compile(r"(\S.*?)(?:(:\d+):\d+)?: ((?:warning|error|fatal error): .*)")
_INCLUDED_FROM = "In file included from "
_TALLY = re.compile(r"\d+ (warning|error)s? (and \d+ errors? )?generated.*")


class CompilationFailed(Exception):
    """The reason has been printed."""


class Diagnostics:
    def __init__(self) -> None:
        self._said: set[object] = set()

    def run(self, command: Sequence[str]) -> None:
        result = subprocess.run(command, stderr=subprocess.PIPE)
        messages = list(_messages(os.fsdecode(result.stderr)))
        _write("".join(text for identity, text in messages if identity not in self._said))
        self._said.update(identity for identity, _ in messages)
        if result.returncode < 0:
            self.fail(f"xpusim: {command[0]} was ended by a signal: {signal.strsignal(-result.returncode)}\n")
        if result.returncode:
            raise CompilationFailed

    def fail(self, text: str) -> NoReturn:
        _write(text)
        raise CompilationFailed


def _messages(output: str) -> Iterator[tuple[object, str]]:
    """Each warning or error with its includes, source lines and notes, and what tells it from the others."""
    identity: object = None
    message = includes = ""
    for line in output.splitlines(keepends=True):
        plain = _COLOUR.sub("", line).rstrip()
        if plain.startswith(_INCLUDED_FROM):
            includes += line
        elif not _TALLY.fullmatch(plain):
            if headline := _HEADLINE.fullmatch(plain):
                yield identity or message, message
                identity, message = headline.groups(), ""
            message, includes = message + includes + line, ""
    yield identity or message, message


def _write(text: str) -> None:
    if text:
        sys.stderr.buffer.write(os.fsencode(text))
        sys.stderr.flush()
