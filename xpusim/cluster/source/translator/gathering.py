"""Finds the functions that a kernel can reach."""

from xpusim.cluster.source.ir.model import Function, Unsupported
from xpusim.cluster.source.ir.module import Module
from xpusim.cluster.source.names import plain_name

MAX_INSTRUCTIONS = 2_000_000


def gather(module: Module, symbol: str) -> list[Function]:
    """The kernel comes first. Every call is going to be inlined, so recursion is refused."""
    functions = {symbol: module.function(symbol)}
    sizes: dict[str, int] = {}
    """Of the functions that are done, with their calls inlined."""
    path = [(symbol, iter(functions[symbol]))]
    while path:
        caller, rest = path[-1]
        for instruction in rest:
            named = [instruction.callee, *(each for operand in instruction.operands for each in operand.symbols)]
            if instruction.callee in functions and instruction.callee not in sizes:
                name = module.subprogram(instruction.callee).name or plain_name(instruction.callee)
                raise Unsupported(instruction.place, f"this call of {name} is recursive, which xpusim cannot run")
            if callee := next((each for each in named if module.defines(each) and each not in functions), None):
                functions[callee] = module.function(callee)
                path.append((callee, iter(functions[callee])))
                break
        else:
            sizes[caller] = sum(sizes.get(instruction.callee, 1) for instruction in functions[caller])
            path.pop()
    if sizes[symbol] > MAX_INSTRUCTIONS:
        what = f"with its calls inlined, the kernel has over {MAX_INSTRUCTIONS:,} instructions"
        raise Unsupported(functions[symbol].place, what)
    return list(functions.values())
