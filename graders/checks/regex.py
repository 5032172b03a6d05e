"""`regex`: a pattern is present in the text, or absent from it."""

from pathlib import Path
from typing import Literal

from ...schemas.jsontext import JsonObject
from ..base import PASSED, Check, Observation, Settings, failed
from ..templates import OUTPUT_TEXT
from ..view import View
from .patterns import PatternSetting, library_version
from .setting import Setting, of


class RegexSettings(Settings, frozen=True, kw_only=True):
    # By default a pattern must be present in the final answer, or absent from the whole output.
    input: str | None = None
    pattern: str
    expect: str = "present"


class Regex(Check[RegexSettings]):
    settings_type = RegexSettings
    standards = ("pattern", "expect")

    def __init__(self, settings: RegexSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        self._input = self.template("input", settings.input or OUTPUT_TEXT)
        self._pattern = PatternSetting(self, settings.pattern)
        self._expect = Setting(self, "expect", settings.expect, of(Literal["present", "absent"]))

    def definition(self) -> JsonObject:
        """It names the input wherever that is one text, so that saying it changes no version."""
        is_answer = self.settings.expect == "present"
        return ({"input": OUTPUT_TEXT} if is_answer else {}) | super().definition()

    def depends_on(self) -> JsonObject:
        return library_version()

    def observe(self, view: View) -> Observation:
        expect, text = self._expect.get(view), self._input.text(view)
        pattern, place = self._pattern.get(view), {}
        span = pattern.find(text)
        if span is None and expect == "absent" and not self.settings.input:
            found = ((*one, pattern.find(one[1])) for one in view.beside_answer())
            place, text, span = next((one for one in found if one[2]), (place, text, span))
        if (span is not None) == (expect == "present"):
            return PASSED
        # As written and with its fields whole: escaped, a secret would get past the masker.
        evidence: JsonObject = {"pattern": self.settings.pattern, "expect": expect, **place}
        if template := self.reads.get("pattern"):
            evidence["fields"] = {field.text: field.value(view) for field in template.fields}
        if span is not None and span[0] < span[1]:
            evidence |= {"match": view.masker.quote(text, *span), "span": list(span)}
        return failed(**evidence)
