"""C++ symbols as people say them."""

import re

_LENGTH = re.compile(r"L?(\d+)")


def plain_name(symbol: str) -> str:
    """The function's own name, with no namespace, template arguments or parameters."""
    if not (prefix := re.match(r"_Z(NK?)?", symbol)):
        return symbol
    name, position = symbol, prefix.end()
    while length := _LENGTH.match(symbol, position):
        position = length.end() + int(length[1])
        name = symbol[length.end() : position]
        if not prefix[1]:
            break
    return name
