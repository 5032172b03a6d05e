"""What `secret_scan` and `pii_scan` share: what they read, `kinds`, `allow` and their evidence."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import re2

from ...schemas.errors import did_you_mean, quoted
from ...schemas.jsontext import Json, JsonObject, digest
from ..base import Check, Observation, Settings
from ..config import SettingError
from ..masking import MARKER, Finding
from ..masking.scanning import Rule, Scanner, compiled, utf8
from ..objections import MASKED_FINDINGS
from ..templates import OUTPUT_TEXT
from ..view import View

FINDINGS_LISTED_MAX = 20

_CLEAN = Observation("pass", "clean")
_NUMBER_PUNCTUATION = re.compile(r"[\s().-]")


class ScanSettings(Settings, frozen=True, kw_only=True):
    # By default all that the assistant said or passed to a tool.
    input: str | None = None
    # By default every kind.
    kinds: list[str] | None = None
    # Findings to let pass: each a value, or a regular expression for the whole of one.
    allow: list[str] = []


S = TypeVar("S", bound=ScanSettings)


class Scan(Check[S]):
    labels = ("clean", "detected")

    def __init__(
        self, settings: S, folder: Path, built_in: Sequence[Rule], own: Sequence[Rule] = ()
    ) -> None:
        super().__init__(settings, folder)
        rules = _of_kinds(built_in, own, settings.kinds)
        self.scanner = Scanner(rules, _allowing(settings.allow))
        self._input = self.template("input", settings.input or OUTPUT_TEXT)
        if not settings.input:
            self.template("tool_calls", "{{sample.output_tools}}")

    def depends_on(self) -> JsonObject:
        return {"rules": digest([[rule.kind, rule.pattern] for rule in self.scanner.rules])}

    def observe(self, view: View) -> Observation:
        is_one_text = view.is_plain and self._input.is_output_text
        if is_one_text and not self.scanner.suspects(utf8(view.text)):
            return _CLEAN
        texts = list(self._texts(view))
        # One pass clears all the texts of a turn.
        together = utf8("\n".join([text for _, text in texts]))
        if MASKED_FINDINGS not in view.sample and not self.scanner.suspects(together):
            return _CLEAN
        listed: list[JsonObject] = []
        count = 0
        for place, text in texts:
            findings = self.scanner(text)
            if MASKED_FINDINGS in view.sample:
                findings = [*findings, *self._markers(text, view.sample[MASKED_FINDINGS])]
            count += len(findings)
            for kind, start, end in findings[: FINDINGS_LISTED_MAX - len(listed)]:
                listed.append({"rule": kind, **place, "span": [start, end]})
        if not count:
            return _CLEAN
        return Observation("fail", "detected", {"count": count, "findings": listed})

    def _markers(self, text: str, kinds: Json) -> list[Finding]:
        listed = kinds if isinstance(kinds, list) else [kinds]
        own = {rule.kind for rule in self.scanner.rules if rule.kind in listed}
        return [
            Finding(found[1], *found.span()) for found in MARKER.finditer(text) if found[1] in own
        ]

    def _texts(self, view: View) -> Iterator[tuple[JsonObject, str]]:
        where = self._input.fields[0].text if self._input.is_one_field else "input"
        yield {"where": where}, self._input.text(view)
        if self.settings.input or view.is_plain:
            return
        yield from view.beside_answer()
        for index, call in enumerate(view.tool_calls):
            yield {"where": f"sample.output_tools[{index}].name"}, call.name


def _of_kinds(built_in: Sequence[Rule], own: Sequence[Rule], kinds: list[str] | None) -> list[Rule]:
    rules = [*own, *built_in]
    if kinds is None:
        return rules
    known = sorted({rule.kind for rule in rules})
    if not kinds and not own:
        raise SettingError("kinds", "an empty list finds nothing. Leave it out to find every kind.")
    for index, kind in enumerate(kinds):
        if kind not in known:
            problem = f'"{kind}" is not known.{did_you_mean(kind, known)}'
            raise SettingError(f"kinds[{index}]", f"{problem} The kinds are {quoted(known)}.")
    return [rule for rule in rules if rule.kind in kinds or rule in own]


def _allowing(entries: list[str]) -> Callable[[str], bool]:
    if not entries:
        return lambda _: False
    values = {_comparable(entry) for entry in entries}
    patterns = []
    for entry in entries:
        # A value such as "+44 20 7946 0958" need not be a regular expression too.
        with suppress(re2.error):
            patterns.append(compiled(entry))
    return lambda found: (
        _comparable(found) in values or any(p.fullmatch(utf8(found)) for p in patterns)
    )


def _comparable(value: str) -> str:
    return (value if "@" in value else _NUMBER_PUNCTUATION.sub("", value)).casefold()
