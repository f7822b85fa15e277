"""Writes functions as text that LLVM reads."""

from collections.abc import Callable, Collection, Iterable, Iterator

from xpusim.cluster.source.ir.model import BINARY, BIT_CASTS, COMPARISONS, CONVERSIONS, Function, Instruction


def _listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def _parameters(call: Instruction) -> str:
    types = [operand.type for operand in call.operands[: call.fixed_parameters]]
    return _listed([*types, *["..."] * (call.fixed_parameters is not None)])


def _operation(instruction: Instruction) -> str:
    opcode, type, operands, detail = instruction.opcode, instruction.type, instruction.operands, instruction.detail
    labels = [f"label {label}" for label in instruction.labels]
    if opcode in BINARY or opcode in COMPARISONS:
        return f"{opcode} {detail} {operands[0]}, {operands[1].text}"
    if opcode in BIT_CASTS or opcode in CONVERSIONS:
        return f"{opcode} {operands[0]} to {type}"
    match opcode:
        case "call":
            callee = detail if detail.startswith("%") else f'@"{detail}"'
            return f"call {type} ({_parameters(instruction)}) {callee}({_listed(operands)})"
        case "copy":
            return f"select i1 true, {operands[0]}, {operands[0]}"
        case "alloca":
            return f"alloca {instruction.subject}, {operands[0]}, align {instruction.alignment}"
        case "load":
            return f"load {type}, {operands[0]}, align {instruction.alignment}"
        case "store":
            return f"store {_listed(operands)}, align {instruction.alignment}"
        case "getelementptr":
            return f"getelementptr {instruction.subject}, {_listed(operands)}"
        case "phi":
            return f"phi {type} {_listed(f'[{it.text}, {label}]' for it, label in zip(operands, instruction.labels))}"
        case "switch":
            cases = " ".join(f"{case}, {label}" for case, label in zip(operands[1:], labels[1:]))
            return f"switch {operands[0]}, {labels[0]} [{cases}]"
        case "ret" if not operands:
            return "ret void"
    return f"{opcode} {_listed([*operands, *labels, *[detail] * bool(detail)])}"


def definition(
    function: Function, linkage: str, attributes: str, suffix: Callable[[Instruction], str] = lambda _: ""
) -> Iterator[str]:
    copies = {name: f"byval({type}) align {alignment}" for name, (type, alignment) in function.copied.items()}
    parameters = _listed(f"{each.type} {copies.get(each.text, '')} {each.text}" for each in function.parameters)
    yield f'define {linkage} {function.result} @"{function.symbol}"({parameters}) {attributes} {{'
    for label, block in function.blocks.items():
        yield f"{label[1:]}:"
        yield from (f"  {f'{each.name} = ' if each.name else ''}{_operation(each)}{suffix(each)}" for each in block)
    yield "}"


def declarations(functions: Iterable[Function], defined: Collection[str], pure: Collection[str] = ()) -> Iterator[str]:
    """Declare whatever the functions call that is not `defined`. LLVM may drop a call of a `pure` one."""
    calls = {each.detail: each for function in functions for each in function if each.opcode == "call"}
    for symbol, call in calls.items():
        if symbol not in defined and not symbol.startswith("%"):
            attributes = "memory(none) willreturn" if call.callee in pure else ""
            yield f'declare {call.type} @"{symbol}"({_parameters(call)}) nounwind {attributes}'
