"""`length`: the text is within bounds, in characters or words."""

import re
from pathlib import Path
from typing import Literal

from ...schemas.jsontext import Json, JsonObject
from ..base import PASSED, Check, Observation, TextSettings, failed
from ..view import View
from .bounds import Bounds
from .setting import Count, Setting, of
from .similarity import UNSPACED

_WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")


class LengthSettings(TextSettings, frozen=True, kw_only=True):
    unit: str = "chars"
    min: Json = None
    max: Json = None


class Length(Check[LengthSettings]):
    settings_type = LengthSettings
    standards = ("min", "max")

    def __init__(self, settings: LengthSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        self._input = self.template("input", settings.input)
        self._unit = Setting(self, "unit", settings.unit, of(Literal["chars", "words"]))
        self._bounds = Bounds(self, "", settings.min, settings.max, Count)

    def depends_on(self) -> JsonObject:
        return {} if self._unit.fixed == "chars" else {"revision": 2}

    def observe(self, view: View) -> Observation:
        unit, text = self._unit.get(view), self._input.text(view)
        length = _words_in(text) if unit == "words" else len(text)
        broken = self._bounds.broken_by(length, view)
        return failed(length=length, unit=unit, **broken) if broken else PASSED


def _words_in(text: str) -> int:
    """In a script with no spaces each character counts, or a whole page would be one word."""
    return len(text.split() if text.isascii() else _WORD.findall(text))
