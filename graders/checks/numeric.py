"""`numeric`: the number in the text is within a tolerance of a reference."""

import re
from collections.abc import Iterator
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from pathlib import Path
from typing import Literal
from unicodedata import normalize

from ...schemas.jsontext import Json, JsonObject, as_text
from ..base import PASSED, Check, Observation, TextSettings, abstained, failed
from ..config import SettingError
from ..view import View
from .setting import Setting, of

NUMBERS_LISTED_MAX = 5

# Decimal, so that 8.1 is within 0.1 of 8 and long integers stay exact.
_EXACT = Context(prec=100, Emax=MAX_EMAX, Emin=MIN_EMIN)
_CURRENCY = "$€£¥₹"
_FRACTIONS = "¼-¾⅐-⅞"
_SUPERSCRIPTS = "⁰¹²³⁴-⁹"
# Words that multiply the number before them, as powers of ten.
_SCALES = {"hundred": 2, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9}
_SCALES |= {"trillion": 12, "bn": 9, "万": 4, "億": 8, "亿": 8}
# "8k" and "$8M" are probably not 8, but "8 m" may be.
_ABBREVIATION = re.compile(r"(?:[kKMB]|mn)(?![A-Za-z])")


def _number_pattern(point: str, group: str) -> re.Pattern[str]:
    mark = f"[{group}'’\u00a0\u202f\u2009]"
    return re.compile(
        # Ordinary text is passed over with this one test.
        rf"(?=[-−–\d{point}])"
        # A dash after a letter or digit joins words or makes a range; it is no sign.
        rf"(?P<minus>(?<![A-Za-z\d])[-−–][{_CURRENCY}]?)?(?=[\d{point}])"
        rf"(?P<whole>[1-9]\d{{0,2}}(?:(?:{mark}\d\d){{1,4}})?(?:{mark}\d{{3}}(?!\d))++|\d++"
        rf"|(?<![\w.,])(?=[{point}]\d))"
        rf"(?:[{point}](?P<fraction>\d++))?(?:[eE](?P<exponent>[-+]?\d{{1,3}})(?!\w))?"
        rf"(?: ?(?P<part>[{_FRACTIONS}])|(?P<power>⁻?[{_SUPERSCRIPTS}]{{1,3}}))?"
        rf"(?:[ \u00a0-]?(?P<scale>(?i:{'|'.join(_SCALES)}))(?![A-Za-z]))?"
    )


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_LETTER = re.compile(r"[A-Za-z]-?\Z")


class NumericSettings(TextSettings, frozen=True, kw_only=True):
    reference: Json
    tolerance: Json = 0
    relative_tolerance: Json = 0
    # The decimal mark in the graded text.
    decimal: str = "."
    # With one group: where the number is, in a text that has several.
    pattern: str | None = None


class Numeric(Check[NumericSettings]):
    settings_type = NumericSettings
    standards = ("reference", "tolerance", "relative_tolerance")
    can_abstain = True

    def __init__(self, settings: NumericSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        if settings.reference is None:
            raise SettingError("reference", "it is empty. Give a number or a template.")
        self._input = self.template("input", settings.input)
        self._reference = Setting(self, "reference", settings.reference, _given_number)
        self._absolute = Setting(self, "tolerance", settings.tolerance or 0, _tolerance)
        self._relative = Setting(
            self, "relative_tolerance", settings.relative_tolerance or 0, _tolerance
        )
        self._decimal = Setting(self, "decimal", settings.decimal, of(Literal[".", ","]))
        self._pattern = None
        if settings.pattern is not None:
            from .patterns import PatternSetting

            self._pattern = PatternSetting(self, settings.pattern, one_group=True)

    def depends_on(self) -> JsonObject:
        if self._pattern is None:
            return {}
        from .patterns import library_version

        return library_version()

    def observe(self, view: View) -> Observation:
        reference = self._reference.get(view)
        relative = _EXACT.multiply(self._relative.get(view), reference.copy_abs())
        tolerance = max(self._absolute.get(view), relative)
        value = self._input.value(view)
        text = as_text(value)
        numbers = self._numbers(text, self._decimal.get(view) if value is text else ".", view)
        only = next(iter(numbers)) if len(numbers) == 1 else None
        if only is not None and _ABBREVIATION.match(text, numbers[only][1]):
            quote = view.masker.quote(text, numbers[only][0], numbers[only][1] + 1)
            reason = "a letter after the number may multiply it"
            return abstained(expected=str(reference), reason=reason, numbers=[quote])
        if only is not None and _EXACT.subtract(only, reference).copy_abs() <= tolerance:
            return PASSED
        # Quoted, since the digits may be part of a card number or a key.
        quotes = [view.masker.quote(text, *span) for span in numbers.values()]
        expected = {"expected": str(reference), "tolerance": str(tolerance)}
        if len(quotes) > 1:
            return abstained(**expected, reason="the text has several numbers", numbers=quotes)
        if not quotes:
            return failed(**expected, actual=None, reason="the text has no number")
        return failed(**expected, actual=quotes[0])

    def _numbers(self, text: str, point: str, view: View) -> dict[Decimal, tuple[int, int]]:
        """The first few different numbers. Those in names, as in A320, count only if alone."""
        free: dict[Decimal, tuple[int, int]] = {}
        in_names: dict[Decimal, tuple[int, int]] = {}
        for match in self._matches(text, point, view):
            start = match.start()
            found = in_names if _LETTER.search(text, max(start - 2, 0), start) else free
            if len(found) < NUMBERS_LISTED_MAX:
                found.setdefault(_value(match), match.span())
            if len(free) == NUMBERS_LISTED_MAX:
                break
        return free or in_names

    def _matches(self, text: str, point: str, view: View) -> Iterator[re.Match[str]]:
        spans = self._pattern.group_spans(text, view) if self._pattern else [(0, len(text))]
        for start, end in spans:
            yield from _NUMBER[point].finditer(text, start, end)


def _value(match: re.Match[str]) -> Decimal:
    sign, whole = "-" if match["minus"] else "", re.sub(r"\D", "", match["whole"])
    fraction = f".{match['fraction']}" if match["fraction"] else ""
    number = Decimal(f"{whole}{fraction}e{match['exponent'] or 0}")
    if match["part"]:
        above, below = normalize("NFKC", match["part"]).split("⁄")
        number = _EXACT.add(number, _EXACT.divide(int(above), int(below)))
    if match["power"] and number:
        number = _EXACT.power(number, int(normalize("NFKC", match["power"]).replace("−", "-")))
    if match["scale"]:
        number = _EXACT.scaleb(number, _SCALES.get(match["scale"].lower(), 0))
    return number.copy_negate() if sign else number


def _given_number(value: Json) -> Decimal:
    text = as_text(value).strip().strip(f"{_CURRENCY}+ \u00a0")
    # A comma that cannot group thousands is a decimal mark.
    match = _NUMBER["."].fullmatch(text) or _NUMBER[","].fullmatch(text)
    if not match:
        raise SettingError("", "expected one number, such as 1234.5.")
    return _value(match)


def _tolerance(value: Json) -> Decimal:
    number = _given_number(value)
    if number < 0:
        raise SettingError("", "it cannot be negative.")
    return number
