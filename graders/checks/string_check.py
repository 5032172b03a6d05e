"""`string_check`: the text equals, differs from or contains a reference, as OpenAI's did."""

import operator
from pathlib import Path
from typing import Literal

from ..base import Check, Observation, TextSettings
from ..config import SettingError
from ..errors import GradingError
from ..view import View
from .setting import Setting, of

Operation = Literal["eq", "ne", "neq", "like", "ilike"]

_HOLDS = {
    "eq": operator.eq,
    "ne": operator.ne,
    "neq": operator.ne,
    "like": operator.contains,
    "ilike": lambda text, reference: reference.casefold() in text.casefold(),
}
_CONTAINS = ("like", "ilike")
_MATCHED = Observation("pass", "pass", score=1.0)


class StringCheckSettings(TextSettings, frozen=True, kw_only=True):
    reference: str
    operation: str


class StringCheck(Check[StringCheckSettings]):
    settings_type = StringCheckSettings

    def __init__(self, settings: StringCheckSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        self._input = self.template("input", settings.input)
        self._reference = self.template("reference", settings.reference)
        self._operation = Setting(self, "operation", settings.operation, of(Operation))
        if self._operation.fixed in _CONTAINS and not settings.reference:
            raise SettingError("reference", "it is empty, and every text contains that.")
        # Saved graders often put the expected answer in `input` and the output in `reference`.
        if self._operation.fixed in _CONTAINS or self._input.reads_sample:
            self.standards = ("reference",)

    def observe(self, view: View) -> Observation:
        operation = self._operation.get(view)
        text, reference = self._input.text(view), self._reference.required_text(view)
        if not reference and operation in _CONTAINS:
            if not self._reference.reads_sample:
                raise GradingError("bad_value", "The reference is empty: any text contains it.")
        elif _HOLDS[operation](text, reference):
            return _MATCHED
        evidence = {"operation": operation, "reference": reference, "actual": text}
        return Observation("fail", "fail", evidence, 0.0)
