"""Finds, in an output, the words and the tool calls that its grades point to. All is masked."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ..graders.masking import MARKER
from ..graders.objections import Objection, objections_in, objects_in
from ..schemas.jsontext import JsonObject, as_text
from ..schemas.records import Grade

# What a judge puts in quotation marks. An apostrophe inside a word opens nothing.
_QUOTATION = re.compile(r'"([^"]{4,})"|“([^”]{4,})”|(?<!\w)\'(.{4,}?)\'(?!\w)')
_MARKS_MAX = 100
_QUOTES_MAX = 50


class MarkedText(NamedTuple):
    text: str
    # "evidence", "masked", "cut", or "" for plain text.
    kind: str = ""
    grader: str = ""


class Quote(NamedTuple):
    text: str
    grader: str
    # In a JSON object, the one field that it is about.
    field: str | None = None
    # A pattern can match a part of a word. Nothing else does: evidence of "8" is not in "48".
    in_word: bool = False
    # A scan names only a kind, which stands for its markers of any number.
    of_kind: bool = False


class Evidence:
    def __init__(self, grades: Iterable[Grade] = ()) -> None:
        self.quotes: list[Quote] = []
        # By a call's index: which graders object and why, and what they point to.
        self.calls: dict[int, dict[str, str]] = defaultdict(dict)
        self.call_quotes: dict[int, list[Quote]] = defaultdict(list)
        # By a step's index in `item.messages`.
        self.step_quotes: dict[int, list[Quote]] = defaultdict(list)
        # By grader, the CEL conditions that failed. They point at tools only by name.
        self.conditions: dict[str, str] = {}
        for grade in grades:
            for objection in objections_in([grade]):
                self._place(objection)
            if grade.status in ("fail", "abstain"):
                self._take(grade.grader, grade.evidence)

    def _place(self, objection: Objection) -> None:
        grader, to, index, words, detail = objection
        if "call" in detail:
            quotes = list(_values([detail], grader))
        else:
            text = detail.get("match") or f"[MASKED:{detail.get('rule')}]"
            quotes = [Quote(as_text(text), grader, in_word=True, of_kind=not detail.get("match"))]
        if to == "call":
            self.calls[index].setdefault(grader, words)
            self.call_quotes[index] += quotes
        else:
            (self.step_quotes[index] if to == "step" else self.quotes).extend(quotes)

    def _take(self, grader: str, evidence: JsonObject) -> None:
        if isinstance(expr := evidence.get("expr"), str):
            self.conditions[grader] = expr
        self.quotes += _values(objects_in(evidence.get("errors")), grader)
        self.quotes += (Quote(text, grader) for text in _quotations(evidence))


def arranged(evidence: JsonObject) -> tuple[str, list[JsonObject]]:
    """Its sentence, if it has one; and its findings, followed by whatever else it holds."""
    facts = dict(evidence)
    said = as_text(facts.pop("reason" if "reason" in facts else "message", ""))
    listed = [name for name, value in facts.items() if value and objects_in(value) == value]
    findings = [finding for name in listed for finding in facts.pop(name)]
    if facts.get("count") == len(findings):
        del facts["count"]
    known = ({k: v for k, v in one.items() if v is not None} for one in [*findings, facts])
    return said, list(filter(None, known))


def pieces_of(text: str, quotes: Iterable[Quote], chars_max: int | None) -> list[MarkedText]:
    """End to end, they are the text. Past `chars_max` a stretch with no mark loses its middle."""
    spans = [
        (*found.span(), "evidence", quote.grader)
        for quote in islice(dict.fromkeys(quotes), _QUOTES_MAX)
        for found in _occurrences(quote, text)
    ]
    spans += [(*found.span(), "masked", "") for found in islice(MARKER.finditer(text), _MARKS_MAX)]
    pieces, at = [], 0
    for start, end, kind, grader in sorted(spans, key=lambda span: (span[0], -span[1], span[2])):
        if start >= at:
            pieces += [MarkedText(text[at:start]), MarkedText(text[start:end], kind, grader)]
            at = end
    pieces.append(MarkedText(text[at:]))
    if chars_max is not None and len(text) > chars_max:
        share = max(chars_max // len(pieces), 200)
        pieces = [part for piece in pieces for part in _shortened(piece, share)]
    return [piece for piece in pieces if piece.text]


def _shortened(piece: MarkedText, chars: int) -> list[MarkedText]:
    text, half = piece.text, chars // 2
    if piece.kind or len(text) <= chars:
        return [piece]
    cut = MarkedText(f"{len(text) - 2 * half:,} more characters", "cut")
    return [MarkedText(text[:half]), cut, MarkedText(text[-half:])]


def _occurrences(quote: Quote, text: str) -> list[re.Match[str]]:
    if (kind := MARKER.fullmatch(quote.text)) and quote.of_kind:
        return list(islice((m for m in MARKER.finditer(text) if m[1] == kind[1]), _MARKS_MAX))
    if not quote.text.strip() or quote.text not in text:
        return []
    plain = re.escape(quote.text)
    # Only letters that are written with spaces between words have edges to look for.
    alone = rf"(?<!\w)(?<!\d[.,]){plain}(?!\w|[.,]\d)"
    found = list(islice(re.finditer(alone, text, re.ASCII), _MARKS_MAX))
    return found or list(islice(re.finditer(plain, text), _MARKS_MAX * quote.in_word))


def _values(problems: list[JsonObject], grader: str) -> Iterator[Quote]:
    for problem in problems:
        if "value" in problem:
            field = re.split(r"[.\[]", as_text(problem.get("path", "")).removeprefix("$."))[0]
            yield Quote(as_text(problem["value"]), grader, field or None)


def _quotations(evidence: JsonObject) -> Iterator[str]:
    for key in ("actual", "unknown", "numbers"):
        value = evidence.get(key)
        yield from (v for v in (value if isinstance(value, list) else [value]) if type(v) is str)
    for found in _QUOTATION.finditer(as_text(evidence.get("reason", ""))):
        yield "".join(found.groups("")).strip(" .,…")
