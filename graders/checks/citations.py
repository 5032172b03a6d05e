"""`citations`: every source that the text cites is one that it was given."""

import re
from collections.abc import Iterator
from pathlib import Path
from unicodedata import normalize

from ...schemas.jsontext import Json, JsonObject
from ..base import PASSED, Check, Observation, TextSettings, failed
from ..config import SettingError
from ..view import View
from .patterns import PatternSetting, library_version
from .setting import Count, Setting, names, of, structured

UNKNOWN_LISTED_MAX = 10

_ENTRY = re.compile(r"[^,;，；、\s](?:[^,;，；、]*[^,;，；、\s])?")
_RANGE = re.compile(r"(\d{1,4})\s*[-–—~]\s*(\d{1,4})")


class CitationsSettings(TextSettings, frozen=True, kw_only=True):
    pattern: str
    allowed: Json
    # How many different sources must be cited.
    min: Json = 0


class Citations(Check[CitationsSettings]):
    settings_type = CitationsSettings
    standards = ("pattern", "allowed", "min")

    def __init__(self, settings: CitationsSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        if settings.allowed is None:
            raise SettingError("allowed", "it is empty. Give a list of ids or a template.")
        self._input = self.template("input", settings.input)
        self._pattern = PatternSetting(self, settings.pattern, one_group=True)
        self._allowed = Setting(self, "allowed", settings.allowed, _source_ids)
        self._min = Setting(self, "min", settings.min or 0, of(Count))

    def depends_on(self) -> JsonObject:
        return library_version()

    def observe(self, view: View) -> Observation:
        text, allowed, least = self._input.text(view), self._allowed.get(view), self._min.get(view)
        known, cited = set(allowed), set()
        unknown: dict[str, tuple[int, int]] = {}
        for start, end in self._spans(text, known, view):
            sources = _sources_in(text[start:end], known)
            if sources <= known:
                cited |= sources
            else:
                unknown.setdefault(text[start:end], (start, end))
            if len(unknown) == UNKNOWN_LISTED_MAX:
                break
        if unknown:
            quotes = [view.masker.quote(text, *span) for span in unknown.values()]
            return failed(unknown=quotes, allowed=allowed)
        if len(cited) < least:
            return failed(cited=len(cited), min=least, allowed=allowed)
        return PASSED

    def _spans(self, text: str, known: set[str], view: View) -> Iterator[tuple[int, int]]:
        """One bracket may cite several sources, as in [1, 2]."""
        for start, end in self._pattern.group_spans(text, view):
            if text[start:end] in known:
                yield start, end
            else:
                yield from (entry.span() for entry in _ENTRY.finditer(text, start, end))


def _sources_in(entry: str, known: set[str]) -> set[str]:
    """A range, as in [1-3], cites every number in it."""
    plain = entry if entry in known else normalize("NFKC", entry)
    span = _RANGE.fullmatch(plain) if plain not in known else None
    numbers = range(int(span[1]), int(span[2]) + 1) if span else ()
    return set(map(str, numbers)) if 0 < len(numbers) <= len(known) else {plain}


def _source_ids(sources: Json) -> list[str]:
    """Ids, objects that have an `id`, or an object whose keys are the ids."""
    sources = structured(sources)
    if isinstance(sources, list | dict):
        sources = [one.get("id", one) if isinstance(one, dict) else one for one in sources]
    return names(sources)
