"""The first release, as a peer: its sources, taken from this repository's history."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

FIRST_RELEASE = "6f7be01"
CHECKOUT = Path(__file__).parents[1]


@contextlib.contextmanager
def first_release() -> Iterator[Path]:
    """A folder to put on `PYTHONPATH`."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=CHECKOUT, check=True, capture_output=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
        yield Path(folder)
