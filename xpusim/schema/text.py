"""Users' text, made safe to print."""

import re

MAX_TEXT_LENGTH = 255
# Not `str.isprintable`, whose answer changes with Python's Unicode tables.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def require_one_line(key: str, text: str) -> None:
    """For the text in a profile."""
    if _CONTROL_CHARACTER.search(text):
        raise ValueError(f"{key}: must be one line of printable text")


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled out so that no terminal acts on them."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def encodable(text: str) -> str:
    """A file name that is not UTF-8 reaches Python as lone surrogates, which no JSON can hold."""
    return text.encode(errors="replace").decode()


def byte_count(count: int) -> str:
    return "1 byte" if count == 1 else f"{count} bytes"
