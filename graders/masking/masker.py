"""Replaces secrets, personal data and whatever else a scan finds with markers of their kind."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from functools import cache

from ...schemas.jsontext import NESTING_MAX, Json, JsonObject, as_text, dumps
from ...schemas.keys import MaskingKey
from ...schemas.records import Case
from ..lazy import lazy
from . import credentials, personal_data
from .markers import MARKER, Numbering, keyed_marker, marker
from .scanning import Finding, Scanner, outermost

Finder = Callable[[str], list[Finding]]

_PASSES_MAX = 8
_SCREENED_AT_ONCE = 8
_TOO_DEEP = "too_deep"


class Masker:
    """Masks the built-in secrets, the `personal` kinds of data, and what `finders` find.

    Always mask first and cut to length second: half a secret is no longer recognised.
    """

    _last_quoted: tuple[str, list[Finding]] = ("", [])

    def __init__(
        self,
        finders: Sequence[Finder] = (),
        personal: Collection[str] = personal_data.MASKED_BY_DEFAULT,
    ) -> None:
        self._finders = [_built_in(frozenset(personal)), *finders]
        scanners = [finder for finder in self._finders if isinstance(finder, Scanner)]
        self._kinds = {_TOO_DEEP} | {rule.kind for scanner in scanners for rule in scanner.rules}

    def for_case(self, case: Case) -> "CaseMasker":
        """For one case's text: different values get different markers, the same wherever shown."""
        return CaseMasker(self, case)

    def keyed(self, key: MaskingKey | None) -> "Masker":
        """For ids, slices and sources: a value has one marker throughout the log with this key."""
        return _KeyedMasker(self, key) if key else self

    def text(self, text: str) -> str:
        return self._masked(text, self._find(text, self._finders))

    def quote(self, text: str, start: int, end: int) -> str:
        """`text[start:end]`, with a marker for any finding that even overlaps it.

        Quoting one text many times in a row scans it once.
        """
        last, findings = self._last_quoted
        if text != last:
            findings = self._find(text, self._finders)
        self._last_quoted = text, findings
        return self._with_markers(text, findings, *slice(start, end).indices(len(text))[:2])

    def value(self, value: Json) -> Json:
        """Any JSON value, its keys and numbers too. A clean one is given back, not copied."""
        finders = self._suspecting(value)
        return self._walk(value, finders) if finders else value

    def values(self, values: Sequence[Json]) -> list[Json]:
        """`value` of each. Small values are nearly all clean, so several are screened at once."""
        masked: list[Json] = []
        for start in range(0, len(values), _SCREENED_AT_ONCE):
            some = values[start : start + _SCREENED_AT_ONCE]
            masked += map(self.value, some) if self._suspecting(some) else some
        return masked

    def _suspecting(self, value: Json) -> list[Finder]:
        try:
            data = dumps(value)
        except (TypeError, ValueError):
            return self._finders
        return [f for f in self._finders if not isinstance(f, Scanner) or f.suspects(data)]

    def _walk(self, value: Json, finders: list[Finder], key: str = "", depth: int = 0) -> Json:
        if not isinstance(value, dict | list | tuple):
            return self._leaf(value, finders, key)
        if depth > NESTING_MAX:
            return marker(_TOO_DEEP)
        if isinstance(value, dict):
            pairs = [
                (self._leaf(name, finders), self._walk(inner, finders, str(name), depth + 1))
                for name, inner in value.items()
            ]
            both = zip(pairs, value.items(), strict=True)
            same = all(new[0] is old[0] and new[1] is old[1] for new, old in both)
            return value if same else with_distinct_keys(pairs)
        entries = [self._walk(inner, finders, "", depth + 1) for inner in value]
        same = all(new is old for new, old in zip(entries, value, strict=True))
        return value if same else entries

    def _leaf(self, value: Json, finders: list[Finder], key: str = "") -> Json:
        if value is None or isinstance(value, bool):
            return value
        text = str(value)
        findings = self._find(text, finders)
        if key:
            # Some secrets are known only by the name beside them.
            mark = '"' if isinstance(value, str) else ""
            lead = f'"{key}":{mark}'
            findings = findings + [
                Finding(kind, max(start - len(lead), 0), min(end - len(lead), len(text)))
                for kind, start, end in self._find(f"{lead}{text}{mark}", finders)
                if end > len(lead) and start < len(lead) + len(text)
            ]
        return self._masked(text, outermost(findings)) if findings else value

    def _masked(self, text: str, findings: list[Finding]) -> str:
        # A marker ends a word, which can bring to light what was joined to the secret.
        for _ in range(_PASSES_MAX):
            if not findings:
                break
            text = self._with_markers(text, findings, 0, len(text))
            findings = self._find(text, self._finders)
        return text

    def _find(self, text: str, finders: list[Finder]) -> list[Finding]:
        findings = [found for finder in finders for found in finder(text)]
        if not findings:
            return findings
        # Markers are not masked again. Only known kinds count, or one could shelter a secret.
        markers = [Finding("", *m.span()) for m in MARKER.finditer(text) if m[1] in self._kinds]
        return [found for found in outermost(markers + findings) if found.kind]

    def _with_markers(self, text: str, findings: list[Finding], start: int, end: int) -> str:
        parts: list[str] = []
        for index in range(bisect_right(findings, start, key=lambda f: f.end), len(findings)):
            found = findings[index]
            if found.start >= end:
                break
            if found.start >= start or not parts:
                value = text[found.start : found.end]
                parts += text[start : found.start], self._marker(found.kind, value)
            start = found.end
        return "".join([*parts, text[start:end]])

    def _marker(self, kind: str, value: str) -> str:
        return marker(kind)


class CaseMasker(Masker):
    """Numbers values in the order of the case's item and sample, whatever is masked first."""

    def __init__(self, masker: Masker, case: Case) -> None:
        self._finders, self._kinds = masker._finders, masker._kinds
        self._content = [case.item, case.sample]
        self._found: dict[tuple[object, ...], list[Finding]] = {}

    def for_case(self, case: Case) -> "CaseMasker":
        is_own = case.item is self._content[0] and case.sample is self._content[1]
        return self if is_own else super().for_case(case)

    def _find(self, text: str, finders: list[Finder]) -> list[Finding]:
        """The numbering, the evidence and the excerpt all mask the same texts."""
        key = (text, *finders)
        if key not in self._found:
            self._found[key] = super()._find(text, finders)
        return self._found[key]

    @lazy
    def numbering(self) -> Numbering:
        """Made at the first finding, so a clean case never pays for it."""
        written = as_text(self._content)
        # Set first, since masking the case is what fills it.
        self.numbering = Numbering(found[0] for found in MARKER.finditer(written))
        self.value(self._content)
        # Some secrets show only across the fields of the JSON.
        self.text(written)
        return self.numbering

    def _marker(self, kind: str, value: str) -> str:
        return self.numbering.marker_for(kind, value)


class _KeyedMasker(Masker):
    def __init__(self, masker: Masker, key: MaskingKey) -> None:
        self._finders, self._kinds = masker._finders, masker._kinds
        self._key = bytes.fromhex(key.hex)

    def _marker(self, kind: str, value: str) -> str:
        return keyed_marker(self._key, kind, value)


@cache
def _built_in(personal: frozenset[str]) -> Scanner:
    """One scanner for both, so that clean text takes one pass."""
    rules = [rule for rule in personal_data.identifiers() if rule.kind in personal]
    return Scanner([*credentials.RULES, *rules]) if rules else credentials.find_secrets


def with_distinct_keys(pairs: Sequence[tuple[str, Json]]) -> JsonObject:
    """An object with every entry, where masking or cutting has made some keys the same."""
    entries: JsonObject = {}
    repeats: dict[str, int] = {}
    for key, inner in pairs:
        distinct = key
        while distinct in entries:
            repeats[key] = repeats.get(key, 1) + 1
            distinct = f"{key} ({repeats[key]})"
        entries[distinct] = inner
    return entries
