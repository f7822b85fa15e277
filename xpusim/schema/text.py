"""Users' text, made safe to print."""


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled out so that no terminal acts on them."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def encodable(text: str) -> str:
    """A file name that is not UTF-8 reaches Python as lone surrogates, which no JSON can hold."""
    return text.encode(errors="replace").decode()


def byte_count(count: int) -> str:
    return "1 byte" if count == 1 else f"{count} bytes"
