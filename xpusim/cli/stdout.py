"""Names in a trace or a model may have characters that stdout's encoding lacks."""

import io
import sys


def escape_what_cannot_be_encoded() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # It is None if the caller closed it.
        sys.stdout.reconfigure(errors="backslashreplace")
