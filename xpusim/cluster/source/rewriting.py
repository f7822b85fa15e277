"""Turns what only the vendor's compiler knows into C++ that clang does. Every line keeps its number."""

from collections.abc import Iterator
from typing import NamedTuple

from xpusim.cluster.source.assembly import rewrite_assembly
from xpusim.cluster.source.tokens import Tokens

_NARROW_TYPES = {"size_t": "__xpu_size_t", "ptrdiff_t": "__xpu_ptrdiff_t"}
_ATTRIBUTE = ("__attribute__", "__attribute")
_BEFORE_AN_EXPRESSION = ("return", "co_return", "else", "do", "throw", "if", "while", "for", "switch", "constexpr")


class _DeviceFunction(NamedTuple):
    head: range
    """The tokens before the body. It leaves out any `template <...>`, which must stay the same as its class's."""
    body: range
    attributes: set[str]


def rewrite(text: str, *, for_device: bool, launches_give_codes: bool) -> str:
    tokens = Tokens(text)
    functions = list(_device_functions(tokens))
    if for_device:
        for function in functions:
            if "global" not in function.attributes:  # A kernel needs one symbol and one layout on both sides.
                _narrow(tokens, function.head)
            _narrow(tokens, function.body)
    rewrite_assembly(tokens, [each.body for each in functions if for_device or "host" not in each.attributes])
    if launches_give_codes:
        for chevrons in tokens.find("<<<"):
            _give_code(tokens, chevrons)
    return tokens.rewritten()


def _device_functions(tokens: Tokens) -> Iterator[_DeviceFunction]:
    """Every device function and declaration of one. A `__device__` variable counts, with its initialiser as body."""
    done = 0
    for index in tokens.find(*_ATTRIBUTE):
        if index >= done and _attributes_at(tokens, index) & {"device", "global"}:
            start, body = _start_of_specifiers(tokens, index), _body_after(tokens, index)
            lists = (each for each in tokens.outermost(start, body.start) if tokens[each] in _ATTRIBUTE)
            attributes = {name for each in lists for name in _attributes_at(tokens, each)}
            yield _DeviceFunction(range(start, body.start), body, attributes)
            done = body.stop


def _attributes_at(tokens: Tokens, index: int) -> set[str]:
    return {tokens[each].strip("_") for each in tokens.outermost(index + 3, tokens.after(index + 2))}


def _start_of_specifiers(tokens: Tokens, index: int) -> int:
    while True:
        before = tokens[index - 1]
        if before.isidentifier() or before in ("::", "*", "&"):
            index -= 1
        elif before == ")" and tokens[tokens.partners.get(index - 1, 0) - 1] in _ATTRIBUTE:
            index = tokens.partners[index - 1]
        else:
            return index


def _body_after(tokens: Tokens, start: int) -> range:
    has_initialisers = False
    for index in tokens.outermost(start, len(tokens)):
        word = tokens[index]
        has_initialisers |= word == ":"
        if word == "{" and (not has_initialisers or tokens[index - 1] in (")", "}", "...")):
            return range(index, tokens.after(index))
        if word in (";", ")", "]", "}"):
            return range(index, index)
    return range(len(tokens), len(tokens))


def _narrow(tokens: Tokens, part: range) -> None:
    """Make `size_t` and `ptrdiff_t` 32 bits wide, as they are on the card."""
    for index in part:
        if tokens[index] in _NARROW_TYPES:
            start = index - 2 if (tokens[index - 2], tokens[index - 1]) == ("std", "::") else index
            if start == index and tokens[index - 1] == "::" and _is_class_or_namespace(tokens[index - 2]):
                continue
            for qualifier in range(start, index):
                tokens.replace(qualifier, "")
            tokens.replace(index, _NARROW_TYPES[tokens[index]])


def _is_class_or_namespace(word: str) -> bool:
    specifiers = ("const", "volatile", "static", "inline", "constexpr", "typedef")
    return word in (">", ">>", ">>>") or (word.isidentifier() and word not in specifiers + _BEFORE_AN_EXPRESSION)


def _give_code(tokens: Tokens, chevrons: int) -> None:
    """Turn the launch at `chevrons` into an expression whose value is the runtime's code."""
    if tokens[chevrons - 1] == "operator":
        return
    for index in tokens.outermost(chevrons, len(tokens)):
        if tokens[index] == ";":
            return
        if tokens[index] == ">>>" and tokens[index + 1] == "(":
            first, last = _start_of_callee(tokens, chevrons), tokens.after(index + 1) - 1
            tokens.replace(first, f"({tokens.current(first)}")
            tokens.replace(last, f"{tokens.current(last)}, ::xpusim_launch_code())")
            return


def _start_of_callee(tokens: Tokens, index: int) -> int:
    """Walks back over a postfix expression, such as `plugin::scale<float>`, `table[i].kernel` or `(*pointer)`."""
    while _ends_an_operand(tokens, index - 1):
        index -= 1
        if tokens[index] in (")", "]"):
            index = tokens.partners[index]
        elif tokens[index].startswith(">"):
            index = _opening_angle(tokens, index)
        else:
            if tokens[index - 1] == "template":
                index -= 1
            if tokens[index - 1] not in ("::", ".", "->"):
                break
            index -= 1
    return index


def _ends_an_operand(tokens: Tokens, index: int) -> bool:
    word = tokens[index]
    if word in (")", "]"):
        opening = tokens.partners.get(index)
        return opening is not None and tokens[opening - 1] not in ("if", "while", "for", "switch", "constexpr")
    if word in (">", ">>", ">>>"):
        return _opening_angle(tokens, index) < index
    return word.isidentifier() and word not in _BEFORE_AN_EXPRESSION


def _opening_angle(tokens: Tokens, closing: int) -> int:
    """The index of the `<` that matches `closing`, or `closing` itself if it closes no template arguments."""
    depth, index = 0, closing
    while tokens[index] not in ("", ";", "(", "[", "{"):
        if tokens[index] in (">", ">>", ">>>"):
            depth += len(tokens[index])
        elif tokens[index] == "<" and not (depth := depth - 1):
            return index
        index = tokens.partners.get(index, index) - 1
    return closing
