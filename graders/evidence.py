"""Bounds what is published of a value, so that a result always fits on a topic."""

from ..schemas.jsontext import Json
from .masking import Masker

TEXT_CHARS_MAX = 2_000
ENTRIES_MAX = 50
TOTAL_CHARS_MAX = 16_000
_DEPTH_MAX = 16


def publishable(value: Json, masker: Masker, total_chars: int = TOTAL_CHARS_MAX) -> Json:
    """`value`, masked and then cut. Each cut says how much it left out."""
    return _Cutter(total_chars).cut(masker.value(value), 0)


class _Cutter:
    def __init__(self, chars_left: int) -> None:
        self._chars_left = chars_left

    def cut(self, value: Json, depth: int) -> Json:
        self._chars_left -= 4
        if isinstance(value, str):
            return self._text(value)
        if not isinstance(value, dict | list):
            return value
        if depth == _DEPTH_MAX:
            return "… (nested deeper)"
        kept: list[tuple[str, Json]] = []
        for key, inner in value.items() if isinstance(value, dict) else (("", v) for v in value):
            if len(kept) == ENTRIES_MAX or self._chars_left <= 0:
                kept.append(("…", f"… ({len(value) - len(kept):,} more)"))
                break
            kept.append((self._text(key), self.cut(inner, depth + 1)))
        return dict(kept) if isinstance(value, dict) else [inner for _, inner in kept]

    def _text(self, text: str) -> str:
        self._chars_left -= min(len(text), TEXT_CHARS_MAX)
        over = len(text) - TEXT_CHARS_MAX
        return f"{text[:TEXT_CHARS_MAX]}… ({over:,} more characters)" if over > 0 else text
