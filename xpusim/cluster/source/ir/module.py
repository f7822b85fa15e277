"""A module as LLVM prints it. A part is parsed when it is asked for, since a kernel uses few of them."""

import functools
import itertools
import re
from collections.abc import Callable

from xpusim.cluster.source.ir.cursor import Cursor, Unreadable, register
from xpusim.cluster.source.ir.debug import Node, unescape
from xpusim.cluster.source.ir.instructions import read_instruction
from xpusim.cluster.source.ir.model import TOKEN, Function, Global, Instruction, Place, Unsupported, Value, symbol_of
from xpusim.cluster.source.ir.types import POINTER, VOID, Type

_NAME = r'(?:"[^"]*"|[-$.\w]+)'
_DEFINITION = re.compile(rf"^([%@!]{_NAME}) = (.*)", re.MULTILINE)
_FUNCTION = re.compile(rf"^define ([^@]*(@{_NAME}).*) \{{\n((?:.*\n)*?)\}}$", re.MULTILINE)
_STATEMENT = re.compile(rf"^({_NAME}):|^ +(switch [^\]]*\].*|.+)", re.MULTILINE)
_DECLARE = re.compile(rf"#dbg_declare\(ptr (%{_NAME}), (!\d+), !DIExpression\(\), (!\d+)\)")
_ATTACHMENTS = re.compile(r",? ![a-z][\w.]* !\d+")
_LOCATION = re.compile(r"!dbg (!\d+)")
_ANNOTATIONS = "llvm.global.annotations"
_LACKING = {
    "asm": "assembly outside a statement",
    "atomic": "an atomic operation of C++; use the card's own, such as atomicadd",
    "fence": "a fence of C++; use mfence",
    "cmpxchg": "an atomic operation of C++; use the card's own, such as atomiccas",
    "addrspace": "a numbered address space",
}

Locator = Callable[[Node], Place]


def _source_place(location: Node) -> Place:
    return (location.frame,) if location.number("line") else ()


class Module:
    def __init__(self, text: str, locate: Locator = _source_place) -> None:
        self._definitions = dict(_DEFINITION.findall(text))
        self._globals = {symbol_of(name): line for name, line in self._definitions.items() if name[0] == "@"}
        self._functions = {symbol_of(name): (head, body) for head, name, body in _FUNCTION.findall(text)}
        self._place = functools.cache(lambda reference: locate(self.node(reference)))
        self._named_type = functools.cache(self._read_named_type)

    def node(self, reference: str) -> Node:
        return Node(self._definitions, reference)

    def defines(self, symbol: str) -> bool:
        return symbol in self._functions

    def subprogram(self, symbol: str) -> Node:
        return self.node(_location_in(self._functions[symbol][0]))

    def function(self, symbol: str) -> Function:
        head, body = self._functions[symbol]
        function = self._read_head(symbol, head)
        block: list[Instruction] = []
        place = function.place
        if body.startswith(" "):
            function.blocks[register(f"%{sum(each.text.startswith('%number.') for each in function.parameters)}")] = (
                block
            )
        for label, line in _STATEMENT.findall(body):
            if label:
                block = function.blocks[register(f"%{label}")] = []
            elif declared := _DECLARE.match(line):
                pointer, at = Value(POINTER, register(declared[1])), self._place(declared[3]) or place
                block.append(Instruction("", "declare", VOID, (pointer,), at, declared[2]))
            elif not line.startswith("#dbg"):
                place = self._place(_location_in(line)) or place
                block.append(self._read_instruction(line, place))
        return function

    def variable(self, symbol: str) -> Global | None:
        if not (line := self._globals.get(symbol)):
            return None
        cursor = self._cursor(line)
        type = cursor.type()
        initializer = None if cursor.next in (",", "") else cursor.value(type)
        cursor.attributes()
        return Global(type, initializer, cursor.alignment, _location_in(line))

    def string(self, symbol: str) -> bytes | None:
        """The text of a string constant up to its first zero, or None if the symbol is no string."""
        variable = self.variable(symbol)
        text = variable.initializer.text if variable and variable.initializer else ""
        if text == "zeroinitializer":
            return b""
        return unescape(text[2:-1]).partition(b"\0")[0] if text.startswith('c"') else None

    @functools.cached_property
    def annotations(self) -> dict[str, bytes | None]:
        """The text of each variable's `annotate` attribute. In LLVM's list, a variable's symbol precedes its text's."""
        symbols = [symbol_of(token) for token in TOKEN.findall(self._globals.get(_ANNOTATIONS, "")) if token[0] == "@"]
        return {symbol: self.string(text) for symbol, text in itertools.pairwise(symbols)}

    def _cursor(self, line: str) -> Cursor:
        return Cursor(_ATTACHMENTS.sub("", line), self._named_type)

    def _read_named_type(self, name: str) -> Type:
        return self._cursor(self._definitions[name]).type()

    def _read_head(self, symbol: str, head: str) -> Function:
        cursor = self._cursor(head)
        function = Function(symbol, cursor.type(), [], self._place(_location_in(head)))
        cursor.take()
        cursor.expect("(")
        while cursor.has_more(")"):
            cursor.copied = VOID
            function.parameters.append(parameter := cursor.typed_value())
            if cursor.copied is not VOID:
                function.copied[parameter.text] = cursor.copied, cursor.alignment
        return function

    def _read_instruction(self, line: str, place: Place) -> Instruction:
        try:
            return read_instruction(self._cursor(line), place)
        except Unreadable:
            code = _ATTACHMENTS.sub("", line)
            known = (what for word, what in _LACKING.items() if re.search(rf"(^| ){word}", code))
            raise Unsupported(place, f"xpusim cannot check {next(known, f'this code: {code}')}") from None


def _location_in(line: str) -> str:
    return found[1] if (found := _LOCATION.search(line)) else ""
