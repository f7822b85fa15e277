"""What can be known about a function without running it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from xpusim.cluster.source.ir.model import Function, Instruction, Value

T = TypeVar("T")
UNKNOWN = "?"


def spread(
    function: Function, seeds: Mapping[str, Iterable[T]], sources: Callable[[Instruction], Sequence[Value]]
) -> dict[str, set[T]]:
    """For each value, the seeds that reach it. An instruction's result gets those of its `sources`."""
    users = defaultdict(list)
    for instruction in function:
        for source in sources(instruction):
            users[source.text].append(instruction.name)
    reached = {name: set(each) for name, each in seeds.items()}
    changed = list(reached)
    while changed:
        for user in users.get(name := changed.pop(), ()):
            if not reached[name] <= reached.setdefault(user, set()):
                reached[user] |= reached[name]
                changed.append(user)
    return reached


def pointer_roots(function: Function) -> dict[str, set[str]]:
    """For each pointer, the `alloca`s, symbols and calls that it may come from, or UNKNOWN."""

    def sources(instruction: Instruction) -> list[Value]:
        is_derived = instruction.opcode in ("getelementptr", "phi", "select", "copy", "freeze")
        return [each for each in instruction.operands if each.type.kind == "pointer"] if is_derived else []

    seeds = {each.text: each.symbols for instruction in function for each in instruction.operands if each.symbols}
    for instruction in function:
        if instruction.type.kind == "pointer" and not sources(instruction):
            seeds[instruction.name] = [instruction.name if instruction.opcode in ("alloca", "call") else UNKNOWN]
    return spread(function, seeds, sources)


def back_edges(function: Function) -> list[tuple[str, str]]:
    """The branches from a block back to the head of its loop, as pairs of labels. Every cycle has one."""
    entry, edges = next(iter(function.blocks)), []
    seen, path = {entry}, {entry: iter(function.entry[-1].labels)}
    while path:
        label = next(reversed(path))
        if (successor := next(path[label], None)) is None:
            del path[label]
        elif successor in path:
            edges.append((label, successor))
        elif successor not in seen:
            seen.add(successor)
            path[successor] = iter(function.blocks[successor][-1].labels)
    return edges
