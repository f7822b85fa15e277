"""Reads types and values from one line of IR."""

from collections.abc import Callable

from xpusim.cluster.source.ir import types
from xpusim.cluster.source.ir.model import BINARY, BIT_CASTS, TOKEN, Value
from xpusim.cluster.source.ir.types import Type

# These let LLVM assume things that the card does not, so they are dropped.
_FLAGS = {
    *("nsw", "nuw", "nusw", "exact", "disjoint", "nneg", "samesign", "inbounds", "volatile"),
    *("fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"),
}
_OPENERS, _CLOSERS = ("(", "[", "{", "<"), (")", "]", "}", ">")
_CONSTANT_WORDS = {"null", "true", "false", "undef", "poison", "zeroinitializer"}
_CONSTANT_EXPRESSIONS = {"splat", "getelementptr", "addrspacecast", *BINARY, *BIT_CASTS}


class Unreadable(Exception):
    pass


def register(token: str) -> str:
    """A register's name. A numbered one is renamed, since LLVM allows no new or missing numbers in between."""
    return f"%number.{token[1:]}" if token[1].isdigit() else token


class Cursor:
    def __init__(self, line: str, named_type: Callable[[str], Type]) -> None:
        self._tokens = ["", *(token for token in reversed(TOKEN.findall(line)) if token not in _FLAGS)]
        self._named_type = named_type
        self.copied = types.VOID
        """What the last `byval` attribute gave."""
        self.alignment = 1
        """What the last `align` attribute gave."""

    @property
    def next(self) -> str:
        return self._tokens[-1]

    def take(self) -> str:
        if not self.next:
            raise Unreadable
        return self._tokens.pop()

    def accept(self, token: str) -> bool:
        return self.next == token and bool(self.take())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise Unreadable

    def has_more(self, closer: str = "") -> bool:
        """Steps over the comma or the end of a list."""
        self.accept(",")
        return bool(self.next) and not self.accept(closer)

    def at_type(self) -> bool:
        token = self.next
        return token in types.BY_KEYWORD or token[:1] in ("%", "<", "[", "{") or _is_integer_type(token)

    def type(self) -> Type:
        """Steps over any attributes before it."""
        while not self.at_type():
            self._attribute()
        token = self.take()
        if token in types.BY_KEYWORD:
            return types.BY_KEYWORD[token]
        if token == "{" or (token == "<" and self.accept("{")):
            members = []
            while self.has_more("}"):
                members.append(self.type())
            return types.struct(tuple(members), token == "<" and self.accept(">"))
        if token in ("<", "["):
            count, _, element, _ = int(self.take()), self.take(), self.type(), self.take()
            return (types.vector if token == "<" else types.array)(element, count)
        return self._named_type(token) if token[0] == "%" else types.integer(int(token[1:]))

    def value(self, type: Type) -> Value:
        """Steps over any attributes before it."""
        while self.next[:1].isalpha() and not self._at_constant_word():
            self._attribute()
        if self.next.startswith("%"):
            return Value(type, register(self.take()))
        expression = [self.take()] if self.next in _CONSTANT_EXPRESSIONS else []
        tokens = (str(self._named_type(token)) if token[0] == "%" else token for token in self._bracketed())
        return Value(type, " ".join([*expression, *tokens]))

    def typed_value(self) -> Value:
        return self.value(self.type())

    def label(self) -> str:
        self.accept("label")
        return register(self.take())

    def attributes(self) -> None:
        while self.has_more():
            self._attribute()

    def _at_constant_word(self) -> bool:
        return self.next in _CONSTANT_WORDS or self.next in _CONSTANT_EXPRESSIONS or self.next.startswith('c"')

    def _attribute(self) -> None:
        word = self.take()
        if word in ("asm", "addrspace", "atomic", "blockaddress"):
            raise Unreadable
        if word == "align":
            self.alignment = int(self.take())
        elif word == "byval":
            _, self.copied, _ = self.take(), self.type(), self.take()
        elif self.next == "(":
            self._bracketed()

    def _bracketed(self) -> list[str]:
        """One token, or all up to its partner."""
        tokens: list[str] = []
        depth = 0
        while depth or not tokens:
            tokens.append(self.take())
            depth += (tokens[-1] in _OPENERS) - (tokens[-1] in _CLOSERS)
        return tokens


def _is_integer_type(token: str) -> bool:
    return token[:1] == "i" and token[1:].isdigit()
