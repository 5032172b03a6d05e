"""`length`: the text is within bounds, in characters or words."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from ..base import PASSED, Check, Observation, TextSettings, failed
from ..config import SettingError
from ..view import View

Count = Annotated[int, Meta(ge=0)]


class LengthSettings(TextSettings, frozen=True, kw_only=True):
    unit: Literal["chars", "words"] = "chars"
    min: Count | None = None
    max: Count | None = None


class Length(Check[LengthSettings]):
    settings_type = LengthSettings

    def __init__(self, settings: LengthSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        if settings.min is None and settings.max is None:
            raise SettingError("", 'give "min", "max" or both.')
        self._input = self.template("input", settings.input)

    def observe(self, view: View) -> Observation:
        unit, low, high = self.settings.unit, self.settings.min, self.settings.max
        text = self._input.text(view)
        length = len(text.split()) if unit == "words" else len(text)
        if (low is None or length >= low) and (high is None or length <= high):
            return PASSED
        return failed(length=length, unit=unit, min=low, max=high)
