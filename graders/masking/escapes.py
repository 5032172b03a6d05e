"""Reads through JSON's escapes, however often they were applied, and keeps the way back."""

import re
from bisect import bisect_left

_LETTERS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "/": "/", '"': '"'}
# The ending is optional so that a long run of backslashes is passed once, not once for each.
_ESCAPE = re.compile(r'\\\\*(?:u([0-9a-fA-F]{4})|([bfnrt/"]))?')


class Unescaped:
    """`text` has one character for each escape of the source, which need not be valid JSON."""

    def __init__(self, source: str) -> None:
        self._places: list[int] = []
        self._dropped = [0]
        self.text = _ESCAPE.sub(self._character, source)

    def source_offset(self, offset: int) -> int:
        return offset + self._dropped[bisect_left(self._places, offset)]

    def _character(self, escape: re.Match[str]) -> str:
        code, letter = escape.groups()
        start, end = escape.span()
        self._places.append(start - self._dropped[-1])
        self._dropped.append(self._dropped[-1] + end - start - 1)
        return chr(int(code, 16)) if code else _LETTERS.get(letter, "\\")
