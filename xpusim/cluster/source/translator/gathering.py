"""Finds the functions that a kernel can reach."""

from collections.abc import Iterator

from xpusim.cluster.source.ir.model import Function, Instruction, Unsupported
from xpusim.cluster.source.ir.module import Module
from xpusim.cluster.source.names import plain_name

MAX_INSTRUCTIONS = 2_000_000


def gather(module: Module, symbol: str) -> list[Function]:
    """The kernel comes first. Every call is going to be inlined, so recursion is refused."""
    functions = {symbol: module.function(symbol)}
    sizes: dict[str, int] = {}
    """The instructions of each function that is done, with its calls inlined."""
    path = [(symbol, _references(functions[symbol]))]
    while path:
        caller, rest = path[-1]
        for instruction, callee in rest:
            if callee == instruction.callee and callee in functions and callee not in sizes:
                name = module.subprogram(callee).name or plain_name(callee)
                raise Unsupported(instruction.place, f"this call of {name} is recursive, which xpusim cannot run")
            if module.defines(callee) and callee not in functions:
                functions[callee] = module.function(callee)
                path.append((callee, _references(functions[callee])))
                break
        else:
            sizes[caller] = sum(sizes.get(instruction.callee, 1) for instruction in functions[caller])
            path.pop()
    if sizes[symbol] > MAX_INSTRUCTIONS:
        what = f"with its calls inlined, the kernel has over {MAX_INSTRUCTIONS:,} instructions"
        raise Unsupported(functions[symbol].place, what)
    return list(functions.values())


def _references(function: Function) -> Iterator[tuple[Instruction, str]]:
    for instruction in function:
        yield instruction, instruction.callee
        yield from ((instruction, symbol) for operand in instruction.operands for symbol in operand.symbols)
