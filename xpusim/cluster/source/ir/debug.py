"""Debug information: the source's lines, names and types."""

import os
import re
from collections.abc import Iterator, Mapping

from xpusim.cluster.source.ir.model import Frame

_FIELD = re.compile(r'(\w+): ("[^"]*"|[^,)]*)')
_ALIASES = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")


def unescape(text: str) -> bytes:
    """The bytes of one of LLVM's strings."""
    return re.sub(rb"\\([\dA-F]{2}|\\)", lambda it: b"\\" if it[1] == b"\\" else bytes([int(it[1], 16)]), text.encode())


class Node:
    """One node of LLVM's metadata. A field that it lacks reads as empty."""

    def __init__(self, nodes: Mapping[str, str], reference: str) -> None:
        self._nodes, self._text = nodes, nodes.get(reference, "")
        self._fields = dict(_FIELD.findall(self._text))

    def __bool__(self) -> bool:
        return bool(self._text)

    def __getitem__(self, field: str) -> "Node":
        return Node(self._nodes, self._fields.get(field, ""))

    def __iter__(self) -> Iterator["Node"]:
        return (Node(self._nodes, item) for item in re.findall(r"!\d+|null", self._text))

    def text(self, field: str) -> str:
        return os.fsdecode(unescape(self._fields.get(field, "").strip('"')))

    def number(self, field: str) -> int:
        return int(self._fields.get(field, 0))

    @property
    def name(self) -> str:
        """Its name, without template arguments."""
        name = self.text("name")
        return name if name.startswith("operator") else name.partition("<")[0]

    @property
    def frame(self) -> Frame:
        """Where this location, variable or function is in the source."""
        file, function = self["file"] or self["scope"]["file"], self
        while function and "!DISubprogram(" not in function._text:
            function = function["scope"]
        path = os.path.normpath(os.path.join(file.text("directory"), file.text("filename")))
        return Frame(path, self.number("line"), self.number("column"), function.name)

    @property
    def unaliased(self) -> "Node":
        """This type without its typedefs and qualifiers."""
        return self["baseType"].unaliased if self.text("tag") in _ALIASES else self
