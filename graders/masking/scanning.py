"""Finds what a set of rules describes, in text that may be escaped JSON.

One pass of RE2 tells which rules could match, and for clean text that is all the work. It runs
before any escape is read, so a rule's pattern, or else its hint, must also match escaped text.
"""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import re2

from .escapes import Unescaped
from .folding import FOLDABLE, folded

# An escape ends in a letter or digit, yet a word may start after it.
AFTER_ESCAPE = r"\\[bfnrt]|\\u[0-9a-fA-F]{4}|%[0-9A-F]{2}"
WORD_START = rf"(?:^|[^0-9A-Za-z]|{AFTER_ESCAPE})"
WORD_END = r"(?:\b|_)"
# What stands between a name and its value in JSON, YAML, code, a table or Markdown.
PADDING = r"""(?:[\s"'`*\\\]]|\\[fnrt])*"""

# These escapes can stand for any part of a match, so no rule can be ruled out.
_DISGUISE = r"\\(?:/|u00[0-7]|u00[aA]0|u202[fF]|u201[0-3]|u2009|u2212|u3000|u[fF]{2}0[dD])"
# A refused "found" group may overlap a real one, as in "2500 4111 1111 1111 1111", so the search
# goes on inside it. A longer one is passed over, which keeps the time linear.
_RETRY_BYTES_MAX = 48

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
# The first pass slows a hundredfold once its states outgrow this. It takes only what it uses.
_FIRST_PASS_OPTIONS = re2.Options()
_FIRST_PASS_OPTIONS.max_mem = 24 << 20


class Finding(NamedTuple):
    kind: str
    start: int
    end: int


class Rule(NamedTuple):
    kind: str
    # RE2. Its group "found", if it has one, is the finding; the rest is context.
    pattern: str
    # Gives the leading part of a candidate that is the real thing: usually all of it, or "".
    confirm: Callable[[str], str] = str
    # A looser pattern for the first pass. "" suspects every text.
    hint: str | None = None
    # In place of `confirm`. It is given the group "name", what joins that to the candidate, and
    # the candidate.
    confirm_named: Callable[[str, str, str], str] | None = None


class Scanner:
    """A `Finder`. Findings are in order, and none lies within another."""

    def __init__(
        self, rules: Sequence[Rule], allowed: Callable[[str], bool] = lambda _: False
    ) -> None:
        self.rules = rules
        self._allowed = allowed

    def __call__(self, text: str) -> list[Finding]:
        data = utf8(text)
        hits = self._first_pass.Match(data)
        if not hits:
            return []
        if "\\" not in text:
            return self._reported(self._matches(hits, data), text)
        plain = Unescaped(text)
        plain_data = utf8(plain.text)
        read = self._matches(self._first_pass.Match(plain_data) or [], plain_data)
        back = plain.source_offset
        starts, ends = [back(f.start) for f in read], [back(f.end) for f in read]
        # A backslash may also be just a backslash, as in a path or a password.
        literal = [
            found
            for found in self._matches(hits, data)
            if (at := bisect_right(ends, found.start)) == len(ends) or starts[at] >= found.end
        ]
        kept = [Finding(k, back(s), back(e)) for k, s, e in self._reported(read, plain.text)]
        return outermost(kept + self._reported(literal, text))

    def without(self, kinds: Collection[str]) -> "Scanner":
        return Scanner([rule for rule in self.rules if rule.kind not in kinds], self._allowed)

    def suspects(self, data: bytes) -> bool:
        """Whether there could be a finding in this JSON, or in any of its strings."""
        return bool(self._first_pass.Match(data))

    @cached_property
    def _first_pass(self) -> Any:
        patterns = re2.Set.SearchSet(_FIRST_PASS_OPTIONS)
        for rule in self.rules:
            patterns.Add(rule.pattern if rule.hint is None else rule.hint)
        patterns.Add(FOLDABLE)
        patterns.Add(_DISGUISE)
        patterns.Compile()
        return patterns

    def _matches(self, hits: list[int], data: bytes) -> list[Finding]:
        findings = self._matches_as_written(hits, data)
        if len(self.rules) in hits:  # FOLDABLE
            data = utf8(folded(data.decode()))
            findings += self._matches_as_written(self._first_pass.Match(data) or [], data)
        return outermost(findings)

    def _matches_as_written(self, hits: list[int], data: bytes) -> list[Finding]:
        rules = [self.rules[index] for index in sorted(hits) if index < len(self.rules)]
        return [found for rule in rules for found in _matches_of(rule, data)]

    def _reported(self, findings: list[Finding], text: str) -> list[Finding]:
        return [found for found in findings if not self._allowed(text[found.start : found.end])]


def outermost(findings: Iterable[Finding]) -> list[Finding]:
    """In order, less those within another. Of two with one span, the first given stands."""
    kept: list[Finding] = []
    for found in sorted(findings, key=lambda found: (found.start, -found.end)):
        if not kept or found.end > kept[-1].end:
            kept.append(found)
    return kept


@cache
def compiled(pattern: str) -> Any:
    """For bytes: given a `str`, RE2 would encode the whole text again at every search."""
    return re2.compile(utf8(pattern), _OPTIONS)


def utf8(text: str) -> bytes:
    # Half a surrogate pair becomes one "?", so offsets in characters still hold.
    return text.encode(errors="replace")


def _matches_of(rule: Rule, data: bytes) -> Iterator[Finding]:
    pattern = compiled(rule.pattern)
    group = pattern.groupindex.get(b"found", 0)
    position = bytes_counted = chars_counted = 0
    while position < len(data) and (match := pattern.search(data, position)):
        start, end = match.span(group)
        if start == end:
            position = max(match.end(), position + 1)
        elif real := _confirmed(rule, match, data, start, end):
            chars_counted += len(data[bytes_counted:start].decode(errors="ignore"))
            bytes_counted = start
            yield Finding(rule.kind, chars_counted, chars_counted + len(real))
            position = start + len(real.encode())
        elif group and end - start <= _RETRY_BYTES_MAX:
            # What followed a name may itself be a name, which must keep its first letter.
            position = start if rule.confirm_named else start + 1
        else:
            position = end


def _confirmed(rule: Rule, match: Any, data: bytes, start: int, end: int) -> str:
    candidate = data[start:end].decode(errors="ignore")
    if rule.confirm_named is None:
        return rule.confirm(candidate)
    name_start, name_end = match.span(match.re.groupindex[b"name"])
    name, joint = data[name_start:name_end], data[name_end:start]
    return rule.confirm_named(name.decode(), joint.decode(), candidate)
