"""Writes an output file whole or not at all."""

import os
from collections.abc import Iterable
from pathlib import Path

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable


def write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    """If a write fails or `chunks` raises, whatever was at `path` stays as it was."""
    try:
        if path.exists() and not path.is_file():  # A pipe or /dev/stdout cannot be replaced.
            with path.open("wb") as file:
                file.writelines(chunks)
        else:
            _replace(path.resolve(), chunks)
    except OSError as error:
        raise InvalidArgument(printable(f"cannot write {path}: {error.strerror}")) from None


def _replace(target: Path, chunks: Iterable[bytes]) -> None:
    draft = target.with_name(f".xpusim-{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as file:
            file.writelines(chunks)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
