"""Users' text, made safe to print."""


def printable(text: str) -> str:
    """`text` on one line, with control characters spelled out so that no terminal acts on them."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
