"""Preprocessed C++ as tokens that can be replaced one by one. What lies between them stays, and so does every line."""

import re
from collections.abc import Iterator

_MARKER = r'^\#\ \d+\ "(?P<file>.*)"(?P<flags>[ \d]*)$'
_LINE_MARKER = re.compile(_MARKER, re.MULTILINE)
_TOKEN = re.compile(
    rf"""
      {_MARKER}
    | (?P<skipped> ^\#.* | //.* | /\*(?s:.*?)\*/ )
    | (?:u8|[uUL])? R"(?P<delimiter>[^\s()\\]*)\( (?s:.*?) \)(?P=delimiter)"
    | (?:u8|[uUL])? (?: "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' )
    | \.?\d (?:[eEpP][+-]|'?\w|\.)*
    | [\w$]+
    | <<< | >>> | <=> | \.\.\. | ->\*? | \.\* | :: | \+\+ | -- | && | \|\| | (?:<<|>>|[-+*/%&|^<>=!])=? | \S
    """,
    re.MULTILINE | re.VERBOSE,
)
_DEVICE_ATTRIBUTE = re.compile(r"__attribute__ ?\(\([^()]*(?:device|global)")
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Tokens:
    """The text's tokens, without those of system headers that have no device code, which are most of it."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._found = list(_scan(text))
        self._words = [token[0] for token in self._found]
        self._replacements: dict[int, str] = {}
        self.partners = _pair_brackets(self._words)
        """The index of each bracket's partner. An unmatched bracket is left for clang to report."""

    def __len__(self) -> int:
        return len(self._words)

    def __getitem__(self, index: int) -> str:
        """The token as it was written, or "" beyond either end."""
        return self._words[index] if 0 <= index < len(self._words) else ""

    def find(self, *words: str) -> list[int]:
        return [index for index, word in enumerate(self._words) if word in words]

    def after(self, index: int) -> int:
        """The next token, or for an opening bracket the one after its partner."""
        return max(index, self.partners.get(index, index)) + 1

    def outermost(self, start: int, stop: int) -> Iterator[int]:
        """The tokens that are inside no bracket. An opening one stands for all that it holds."""
        while start < stop:
            yield start
            start = self.after(start)

    def current(self, index: int) -> str:
        return self._replacements.get(index, self[index])

    def replace(self, index: int, text: str) -> None:
        self._replacements[index] = text

    def rewritten(self) -> str:
        parts, done = [], 0
        for index, text in sorted(self._replacements.items()):
            token = self._found[index]
            parts += [self._text[done : token.start()], text, "\n" * (token[0].count("\n") - text.count("\n"))]
            done = token.end()
        return "".join([*parts, self._text[done:]])


def _scan(text: str) -> Iterator[re.Match[str]]:
    with_device_code = _files_with_device_code(text)
    position = 0
    while token := _TOKEN.search(text, position):
        position = token.end()
        if token["file"] is None:
            if token["skipped"] is None:
                yield token
        elif "3" in token["flags"] and token["file"] not in with_device_code:
            marker = _LINE_MARKER.search(text, position)
            position = marker.start() if marker else len(text)


def _files_with_device_code(text: str) -> set[str]:
    markers = list(_LINE_MARKER.finditer(text))
    ends = [*(marker.start() for marker in markers[1:]), len(text)]
    return {marker["file"] for marker, end in zip(markers, ends) if _DEVICE_ATTRIBUTE.search(text, marker.end(), end)}


def _pair_brackets(words: list[str]) -> dict[int, int]:
    partners, unclosed = {}, []
    for index, word in enumerate(words):
        if word in _CLOSERS:
            unclosed.append(index)
        elif unclosed and word == _CLOSERS[words[unclosed[-1]]]:
            partners[index] = opening = unclosed.pop()
            partners[opening] = index
    return partners
