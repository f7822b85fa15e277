"""Turns inline assembly into calls: `vfix2float.rn %0, %1` calls `xpusim_asm::vfix2float_rn` with its operands."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from xpusim.cluster.source.tokens import Tokens

NAMESPACE = "xpusim_asm"

_KEYWORDS = ("asm", "__asm", "__asm__")
_QUALIFIERS = ("volatile", "__volatile", "__volatile__", "inline", "__inline", "__inline__")
_BEFORE_A_STATEMENT = (";", "{", "}", ")", ":", "else", "do")
_ALL_LANES = "{mr1}"
_NUMBER = r"[-+]?(?:0[xX][\da-fA-F]+|\d+)"
_ESCAPES = {"n": "\n", "t": " ", "r": " "}


class _Unsupported(Exception):
    pass


class _Operand(NamedTuple):
    name: str
    constraint: str
    expression: str


def rewrite_assembly(tokens: Tokens, bodies: Sequence[range]) -> None:
    statements = [index for index in tokens.find(*_KEYWORDS) if any(index in body for body in bodies)]
    known = _known_functions(tokens) if statements else set()
    for keyword in statements:
        opening = keyword + 1
        while tokens[opening] in _QUALIFIERS:
            opening += 1
        if tokens[keyword - 1] not in _BEFORE_A_STATEMENT or tokens[opening] != "(" or opening not in tokens.partners:
            continue
        try:
            code = _as_calls(tokens, opening, known)
        except _Unsupported as problem:
            message = re.sub(r'["\\]', r"\\\g<0>", str(problem))
            code = f'static_assert(false, "{message}");'
        for index in range(keyword, tokens.after(opening)):
            tokens.replace(index, "")
        tokens.replace(keyword, f"do {{ {code} }} while (0)")


def _known_functions(tokens: Tokens) -> set[str]:
    blocks = [index + 1 for index in tokens.find(NAMESPACE) if tokens[index + 1] == "{"]
    members = (index for block in blocks for index in tokens.outermost(block + 1, tokens.after(block)))
    return {tokens[index] for index in members if tokens[index + 1] == "("}


def _as_calls(tokens: Tokens, opening: int, known: set[str]) -> str:
    template, outputs, inputs, *_ = _sections(tokens, opening)
    text = "".join(_string_value(tokens[index]) for index in template)
    written, read = _operands(tokens, outputs), _operands(tokens, inputs)
    variables: dict[str, str] = {}
    statements = []
    for number, operand in enumerate(written + read):
        variable = f"__operand{number}"
        if number < len(written):
            statements.append(f"__attribute__((unused)) auto& {variable} = {operand.expression};")
        elif (tied := operand.constraint) in variables:
            variable = variables[tied]
            statements.append(f"{variable} = {operand.expression};")
        else:
            statements.append(f"__attribute__((unused)) auto {variable} = {operand.expression};")
        variables[str(number)] = variables[f"[{operand.name}]"] = variable
    statements += [f"::{NAMESPACE}::scratch_register __{name};" for name in sorted(set(re.findall(r"\bvr\d+\b", text)))]
    instructions = filter(None, map(str.strip, re.split(r"[\n;]", text.replace(_ALL_LANES, ""))))
    return " ".join(statements + [_call(instruction, variables, known) for instruction in instructions])


def _sections(tokens: Tokens, opening: int) -> list[list[int]]:
    """The template, outputs and inputs, which may be empty, and then any others."""
    sections: list[list[int]] = [[]]
    for index in tokens.outermost(opening + 1, tokens.partners[opening]):
        if tokens[index] in (":", "::"):
            sections += [[] for _ in tokens[index]]
        else:
            sections[-1].append(index)
    return [*sections, [], []]


def _string_value(literal: str) -> str:
    if literal.startswith('R"'):
        return literal[literal.index("(") + 1 : literal.rindex(")")]
    if not literal.startswith('"'):
        raise _Unsupported(f"expected a string in this asm statement, not {literal}")
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), literal[1:-1])


def _operands(tokens: Tokens, section: list[int]) -> list[_Operand]:
    operands, name, constraint = [], "", ""
    for index in section:
        if tokens[index] == "[":
            name = tokens[index + 1]
        elif tokens[index] == "(":
            expression = " ".join(map(tokens.current, range(index, tokens.after(index))))
            operands.append(_Operand(name, constraint, expression))
            name = constraint = ""
        elif tokens[index] != ",":
            constraint += _string_value(tokens[index])
    return operands


def _call(instruction: str, variables: dict[str, str], known: set[str]) -> str:
    mnemonic, *rest = instruction.split(maxsplit=1)
    function = mnemonic.replace(".", "_")
    if function not in known:
        raise _Unsupported(f"xpusim does not have the instruction '{mnemonic}'")
    arguments = [_argument(operand.strip(), mnemonic, variables) for text in rest for operand in text.split(",")]
    return f"::{NAMESPACE}::{function}({', '.join(arguments)});"


def _argument(operand: str, mnemonic: str, variables: dict[str, str]) -> str:
    if operand.startswith("%") and operand[1:] in variables:
        return variables[operand[1:]]
    if re.fullmatch(r"vr\d+", operand):
        return f"__{operand}"
    if re.fullmatch(_NUMBER, operand):
        return operand
    if address := re.fullmatch(r"([^()]*)\((.*)\)", operand):
        offset, base = (_argument(part.strip() or "0", mnemonic, variables) for part in address.groups())
        return f"(char*){base} + {offset}"
    raise _Unsupported(f"xpusim does not know the operand '{operand}' of '{mnemonic}'")
