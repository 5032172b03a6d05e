"""Replaces secrets, and whatever else a configured scan finds, with markers that name the kind."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..schemas.jsontext import Json


class Finding(NamedTuple):
    kind: str
    start: int
    end: int


Finder = Callable[[str], list[Finding]]


class Masker:
    """Always mask first and cut to length second: half a secret is no longer recognised."""

    def __init__(self, finders: Sequence[Finder] = ()) -> None:
        self._finders = list(finders)

    def text(self, text: str) -> str:
        return self.quote(text, 0, len(text))

    def quote(self, text: str, start: int, end: int) -> str:
        """`text[start:end]`, with a marker for any finding that even overlaps it."""
        findings = [found for finder in self._finders for found in finder(text)]
        parts: list[str] = []
        for found in sorted(findings, key=lambda found: (found.start, -found.end)):
            if found.end > start and found.start < end:
                if found.start >= start or not parts:
                    parts += text[start : found.start], f"[MASKED:{found.kind}]"
                start = found.end
        return "".join([*parts, text[start:end]])

    def value(self, value: Json) -> Json:
        """Any JSON value, its keys too."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {self.text(key): self.value(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(inner) for inner in value]
        return value
