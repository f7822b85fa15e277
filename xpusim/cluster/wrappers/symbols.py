"""The functions that a shared library exports, as their symbols describe them."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from xpusim.schema.errors import XpuError


class Function(NamedTuple):
    symbol: str
    name: str
    """With its namespaces and template arguments."""
    parameters: tuple[str, ...] | None
    """None for `extern "C"`, whose symbol does not say."""

    def __str__(self) -> str:
        return self.name if self.parameters is None else f"{self.name}({', '.join(self.parameters)})"

    def answers_to(self, wanted: str) -> bool:
        """Outer namespaces, template arguments and parameters may be left out."""
        spellings = self.name.partition("<")[0], self.name, str(self)
        return any(f"::{each}".replace(" ", "").endswith(f"::{wanted}".replace(" ", "")) for each in spellings)


def exported_functions(library: Path) -> list[Function]:
    symbols, spellings = _listed(library), _listed(library, "--demangle")
    return [_function(symbol, spelling) for symbol, spelling in zip(symbols, spellings, strict=True)]


def _listed(library: Path, *flags: str) -> list[str]:
    try:
        command = ["nm", "--dynamic", "--defined-only", "--no-sort", *flags, str(library)]
        listing = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout
    except OSError:
        raise XpuError("nm is needed to find a library's wrappers: install it (apt install binutils)") from None
    return re.findall(r"^\w+ [TW] ([^@\n]+)", listing, re.MULTILINE)


def _function(symbol: str, spelling: str) -> Function:
    head, *rest = _split(spelling.removesuffix(")"), "(")
    if not rest:
        return Function(symbol, spelling, None)
    name = _split(head, " ")[-1]  # A template's symbol has its result's type too.
    return Function(symbol, name, tuple(each.strip() for each in _split("(".join(rest), ",") if each))


def _split(text: str, separator: str) -> list[str]:
    """Split the text at each separator that lies outside all brackets."""
    parts, depth = [""], 0
    for character in text:
        if character == separator and not depth:
            parts.append("")
        else:
            parts[-1] += character
            depth += (character in "<(") - (character in ">)")
    return parts
