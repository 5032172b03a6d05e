"""Users' regular expressions: RE2, so linear in time, with classes that know every alphabet."""

import re
from collections.abc import Callable, Iterator
from importlib.metadata import version
from itertools import islice
from typing import Any

import re2

from ...schemas.jsontext import Json, JsonObject, as_text
from ..base import AnyGrader
from ..config import SettingError
from ..errors import GradingError
from ..templates import has_fields
from ..view import View
from .setting import bad_value, cached

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.max_mem = 32 * 1024 * 1024

MATCHES_MAX = 10_000
_CANDIDATES_MAX = 100

# RE2's own classes are ASCII. These are written to stand between brackets.
_CLASSES = {
    r"\d": r"\p{Nd}",
    r"\D": r"\P{Nd}",
    r"\w": r"\pL\pM\p{Nd}\p{Pc}",
    r"\W": r"\p{Nl}\p{No}\p{Pd}\p{Ps}\p{Pe}\p{Pi}\p{Pf}\p{Po}\pS\pZ\pC",
    r"\s": r"\t-\r\x85\pZ",
    r"\S": r"\x00-\x08\x0e-\x1f!-\x84\x86-\x9f\xa1-\x{167f}\x{1681}-\x{1fff}\x{200b}-\x{2027}"
    r"\x{202a}-\x{202e}\x{2030}-\x{205e}\x{2060}-\x{2fff}\x{3001}-\x{10ffff}",
}
_ESCAPE = r"\\u[0-9a-fA-F]{4}|\\."
_TOKEN = re.compile(
    rf"\\Q.*?(?:\\E|\Z)|{_ESCAPE}|\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]\\])*+(?:\]|\\?\Z)", re.DOTALL
)
_BOUNDARIES = (r"\b", r"\B")


class Pattern:
    def __init__(self, source: str) -> None:
        self._compiled = _compile(_TOKEN.sub(lambda token: _widened(token[0]), source))
        self.groups: int = self._compiled.groups
        self._occurs_in = None
        if any(token in _BOUNDARIES for token in _TOKEN.findall(source)):
            self._occurs_in = _with_unicode_boundaries(source)
            self._unbounded = _compile(
                _TOKEN.sub(lambda t: "" if t[0] in _BOUNDARIES else _widened(t[0]), source)
            )

    def matches(self, text: str) -> Iterator[Any]:
        r"""Every match. Here `\b` knows only ASCII letters."""
        return self._compiled.finditer(text)

    def find(self, text: str) -> tuple[int, int] | None:
        """The span of the first match; an empty one if it is there but could not be located."""
        if self._occurs_in is None or text.isascii():
            match = self._compiled.search(text)
            return match.span() if match else None
        if not self._occurs_in(text):
            return None
        for match in islice(self._unbounded.finditer(text), _CANDIDATES_MAX):
            if self._occurs_in(text[max(match.start() - 1, 0) : match.end() + 1]):
                return match.span()
        return 0, 0


class PatternSetting:
    """One whole template gives the pattern itself. A field within a pattern is literal text."""

    def __init__(self, grader: AnyGrader, source: str, *, one_group: bool = False) -> None:
        self._one_group = one_group
        self._template = grader.template("pattern", source) if has_fields(source) else None
        # What can be tried at load: the pattern, with a stand-in for each field.
        self._at_load = None
        if self._template is None:
            self._at_load = self._read(source)
        elif not self._template.is_one_field:
            self._at_load = self._read(self._template.fill(lambda _: "x"))

    def get(self, view: View) -> Pattern:
        if self._template is None:
            assert self._at_load
            return self._at_load
        try:
            if self._template.is_one_field:
                return self._read(self._template.value(view))
            return self._read(self._template.fill(lambda field: _literal(field.value(view))))
        except SettingError as error:
            raise bad_value(error) from None

    def group_spans(self, text: str, view: View) -> Iterator[tuple[int, int]]:
        """Where the group is in each match."""
        for count, match in enumerate(self.get(view).matches(text)):
            if count == MATCHES_MAX:
                problem = f"The pattern matches more than the limit of {MATCHES_MAX:,} times."
                raise GradingError("past_limit", problem)
            start, end = match.span(1)
            if start < end:
                yield start, end

    def _read(self, source: Json) -> Pattern:
        pattern = _pattern(source)
        if self._one_group and pattern.groups != 1:
            raise SettingError(
                "pattern",
                f"it needs one group in parentheses and has {pattern.groups}. "
                "Write any other as (?:...).",
            )
        return pattern


def library_version() -> JsonObject:
    return {"google-re2": version("google-re2")}


@cached
def _pattern(source: Json) -> Pattern:
    if not isinstance(source, str) or not source:
        raise SettingError("pattern", "expected a regular expression, as text that is not empty.")
    return Pattern(source)


def _literal(value: Json) -> str:
    if value is None or value == "":
        raise SettingError("pattern", "a field in it is empty.")
    return "(?:" + re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", as_text(value)) + ")"


def _widened(token: str) -> str:
    if token.startswith("["):
        return re.sub(_ESCAPE, lambda found: _CLASSES.get(found[0]) or _spelt(found[0]), token)
    if token.lower() in _CLASSES:
        return f"[{'^' if token.isupper() else ''}{_CLASSES[token.lower()]}]"
    return _spelt(token)


def _spelt(escape: str) -> str:
    """Python's and JavaScript's spellings, in RE2's."""
    if escape.startswith(r"\u") and len(escape) == 6:
        return rf"\x{{{escape[2:]}}}"
    return r"\z" if escape == r"\Z" else escape


def _compile(source: str) -> Any:
    try:
        return re2.compile(source, _OPTIONS)
    except re2.error as error:
        # What follows the colon is a piece of the pattern, which a case may have given.
        problem, _, piece = error.args[0].decode(errors="replace").partition(": ")
    if re.match(r"\(\?(<?[=!]|P=)|\\[1-9k]", piece):
        raise SettingError(
            "pattern",
            "lookaround and backreferences are not supported, because patterns run in linear "
            'time. Use two graders, or "expect": "absent".',
        )
    raise SettingError("pattern", f"not a valid regular expression: {problem}.")


def _with_unicode_boundaries(source: str) -> Callable[[str], bool]:
    r"""RE2 cannot state a Unicode `\b`. The schema library's engine can, also in linear time."""
    import jsonschema_rs

    options = jsonschema_rs.RegexOptions(syntax="engine")
    schema = {"pattern": _TOKEN.sub(lambda token: _spelt(token[0]), source)}
    try:
        return jsonschema_rs.validator_for(schema, pattern_options=options).is_valid
    except ValueError:
        raise SettingError(
            "pattern",
            r"beside \b, write a literal brace or bracket as \{ or \[, use no \Q, and keep "
            "counted repeats small.",
        ) from None
