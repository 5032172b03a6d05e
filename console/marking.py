"""Finds, in an output, the words and the tool calls that its grades point to. All is masked."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ..schemas.jsontext import Json, JsonObject, as_text
from ..schemas.records import Grade

_MARKER = re.compile(r"\[MASKED:[\w-]+\]")
# What a judge puts in quotation marks. An apostrophe inside a word opens nothing.
_QUOTATION = re.compile(r'"([^"]{4,})"|“([^”]{4,})”|(?<!\w)\'(.{4,}?)\'(?!\w)')
_CALL = re.compile(r"sample\.output_tools\[(\d+)\]")
_MARKS_MAX = 100
_QUOTES_MAX = 50


class Piece(NamedTuple):
    text: str
    # "evidence", "masked", "cut", or "" for plain text.
    kind: str = ""
    grader: str = ""


class Evidence:
    def __init__(self, grades: Iterable[Grade] = ()) -> None:
        # The grader of each quotation from the text; and, by a call's index, who objects and why.
        self.quotes: dict[str, str] = {}
        self.calls: dict[int, dict[str, str]] = defaultdict(dict)
        self.call_quotes: dict[int, dict[str, str]] = defaultdict(dict)
        for grade in grades:
            if grade.status in ("fail", "abstain"):
                self._take(grade.grader, grade.evidence)

    def _take(self, grader: str, evidence: JsonObject) -> None:
        """A `python` grader's evidence can have any shape, so nothing here is assumed."""
        for found in _objects(evidence.get("findings")):
            marker = f"[MASKED:{found.get('rule')}]"
            if call := _CALL.match(as_text(found.get("where"))):
                self.calls[int(call[1])][grader] = f"found {found.get('rule')}"
                self.call_quotes[int(call[1])][marker] = grader
            else:
                self.quotes[marker] = grader
        for violation in _objects(evidence.get("violations")):
            if isinstance(index := violation.get("call"), int):
                self.calls[index].setdefault(grader, _in_words(violation))
                if "value" in violation:
                    self.call_quotes[index][as_text(violation["value"])] = grader
        self.quotes |= dict.fromkeys(filter(str.strip, _quotations(evidence)), grader)


def arranged(evidence: JsonObject) -> tuple[str, list[JsonObject]]:
    """Its sentence, if it has one; and its findings, followed by whatever else it holds."""
    facts = dict(evidence)
    said = as_text(facts.pop("reason" if "reason" in facts else "message", ""))
    listed = [name for name, value in facts.items() if value and _objects(value) == value]
    findings = [finding for name in listed for finding in facts.pop(name)]
    if facts.get("count") == len(findings):
        del facts["count"]
    return said, [*findings, *filter(None, [facts])]


def pieces_of(text: str, quotes: dict[str, str], chars_max: int | None) -> list[Piece]:
    """End to end, they are the text. Past `chars_max` a stretch with no mark loses its middle."""
    spans = [
        (*found.span(), "evidence", grader)
        for quote, grader in islice(quotes.items(), _QUOTES_MAX)
        for found in _occurrences(quote, text)
    ]
    spans += [(*found.span(), "masked", "") for found in islice(_MARKER.finditer(text), _MARKS_MAX)]
    pieces, at = [], 0
    for start, end, kind, grader in sorted(spans, key=lambda span: (span[0], -span[1], span[2])):
        if start >= at:
            pieces += [Piece(text[at:start]), Piece(text[start:end], kind, grader)]
            at = end
    pieces.append(Piece(text[at:]))
    if chars_max is not None and len(text) > chars_max:
        share = max(chars_max // len(pieces), 200)
        pieces = [part for piece in pieces for part in _shortened(piece, share)]
    return [piece for piece in pieces if piece.text]


def _shortened(piece: Piece, chars: int) -> list[Piece]:
    text, half = piece.text, chars // 2
    if piece.kind or len(text) <= chars:
        return [piece]
    cut = Piece(f"{len(text) - 2 * half:,} more characters", "cut")
    return [Piece(text[:half]), cut, Piece(text[-half:])]


def _occurrences(quote: str, text: str) -> list[re.Match[str]]:
    """As a whole word where it is one: evidence of "8" is not in "48"."""
    plain = re.escape(quote)
    for pattern in (rf"(?<!\w){plain}(?!\w)", plain) if quote in text else ():
        if found := list(islice(re.finditer(pattern, text), _MARKS_MAX)):
            return found
    return []


def _quotations(evidence: JsonObject) -> Iterator[str]:
    for key in ("match", "actual", "unknown", "numbers"):
        value = evidence.get(key)
        yield from (v for v in (value if isinstance(value, list) else [value]) if type(v) is str)
    yield from (as_text(e["value"]) for e in _objects(evidence.get("errors")) if "value" in e)
    for found in _QUOTATION.finditer(as_text(evidence.get("reason", ""))):
        yield "".join(found.groups("")).strip(" .,…")


def _in_words(violation: JsonObject) -> str:
    if before := violation.get("not_yet_called"):
        return f"called before {', '.join(map(as_text, before))}"
    if violation.get("rule") in ("forbidden", "allowed"):
        return "this tool is not allowed"
    problem = violation.get("message") or "is out of bounds"
    return f"{violation.get('path', '')} {problem}".strip()


def _objects(value: Json) -> list[JsonObject]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []
