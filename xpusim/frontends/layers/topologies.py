"""SCALE-Sim's topology files, as rows of a layer list. They go by position, and spell their headings in many ways."""

import itertools

from xpusim.frontends.layers.row import Row

_COLUMNS = {"fc": ["name", "m", "n", "k"], "conv2d": ["name", "h", "w", "kh", "kw", "c", "f", "stride"]}
ORDER = "name, IFMAP height and width, filter height and width, channels, filters, stride"
_TELLING_WORDS = {"channel": ("c", "f"), "stride": ("stride",), "batch": ()}
"""A heading with one of these can stand only over those columns."""


def topology_operator(header: list[str]) -> str | None:
    if header[1:4] == ["m", "n", "k"]:
        return "fc"
    headings = list(itertools.takewhile(bool, header[1:]))
    return "conv2d" if len(headings) >= len(_COLUMNS["conv2d"][1:]) and "ifmap" in headings[0] else None


def is_layout(header: list[str]) -> bool:
    return any("intraline" in heading for heading in header)


def misplaced_heading(header: list[str], op: str) -> str | None:
    """The first heading that plainly names another size than its position stands for, if there is one."""
    for heading, column in zip(header[1:], _COLUMNS[op][1:]):
        if any(word in heading and column not in columns for word, columns in _TELLING_WORDS.items()):
            return heading
    return None


def topology_columns(header: list[str], op: str) -> list[str]:
    """SCALE-Sim takes the cell after the sizes for a sparsity ratio, even under no heading."""
    positional = _COLUMNS[op]
    following, *rest = header[len(positional) :] or [""]
    others = [following or "sparsity", *rest]
    if op == "conv2d" and "n" not in others:
        others = ["n" if heading in ("batch", "batch_size") else heading for heading in others]
    return [*positional, *others]


def complete_topology_row(row: Row, op: str) -> None:
    row.cells["op"] = op
    if op == "conv2d" and "DP" in row.cells.get("name", ""):
        # SCALE-Sim gives each channel of a depthwise layer that many filters of its own.
        channels = row.whole("c")
        if "group" in row and row.whole("group") != channels:
            raise ValueError(f"group is {row.whole('group')}, but DP in the name asks for one for each channel")
        row.cells |= {"group": str(channels), "f": str(channels * row.whole("f"))}
