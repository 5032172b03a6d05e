"""Bounds what is published of a value, so that a result always fits on a topic."""

from ...schemas.jsontext import Json
from .masker import Masker, with_distinct_keys

TEXT_CHARS_MAX = 2_000
ENTRIES_MAX = 50
TOTAL_CHARS_MAX = 16_000
_DEPTH_MAX = 16


def publishable(value: Json, masker: Masker, total_chars: int = TOTAL_CHARS_MAX) -> Json:
    """`value` as JSON, masked and then cut. Each cut says how much it left out.

    The entry that reaches `total_chars` is the last one kept, so the total is passed by at
    most one key, one text and the notes of the cuts.
    """
    return _Cutter(masker, total_chars).cut(masker.value(value), 0)


class _Cutter:
    def __init__(self, masker: Masker, chars_left: int) -> None:
        self._masker = masker
        self._chars_left = chars_left

    def cut(self, value: Json, depth: int) -> Json:
        self._chars_left -= 4
        if not isinstance(value, dict | list | tuple):
            return self._leaf(value)
        if depth == _DEPTH_MAX:
            return self._text("… (nested deeper)")
        kept: list[tuple[str, Json]] = []
        for key, inner in value.items() if isinstance(value, dict) else (("", v) for v in value):
            if len(kept) == ENTRIES_MAX or self._chars_left <= 0:
                kept.append(("…", self._text(f"… ({len(value) - len(kept):,} more)")))
                break
            kept.append((self._text(str(key)), self.cut(inner, depth + 1)))
        return with_distinct_keys(kept) if isinstance(value, dict) else [v for _, v in kept]

    def _leaf(self, value: Json) -> Json:
        if isinstance(value, str):
            return self._text(value)
        if value is None or isinstance(value, int | float):
            digits = str(value)
            shown = self._text(digits)
            return value if shown == digits else shown
        # An object's text can show more than its JSON, which is what was masked.
        return self._text(self._masker.text(str(value)))

    def _text(self, text: str) -> str:
        over = len(text) - TEXT_CHARS_MAX
        shown = f"{text[:TEXT_CHARS_MAX]}… ({over:,} more characters)" if over > 0 else text
        self._chars_left -= len(shown)
        return shown
