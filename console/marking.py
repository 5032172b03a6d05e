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


class Quote(NamedTuple):
    text: str
    grader: str
    # In a JSON object, the one field that it is about.
    field: str | None = None
    # A pattern can match a part of a word. Nothing else does: evidence of "8" is not in "48".
    in_word: bool = False


class Evidence:
    def __init__(self, grades: Iterable[Grade] = ()) -> None:
        self.quotes: list[Quote] = []
        # By a call's index: which graders object and why, and what they point to.
        self.calls: dict[int, dict[str, str]] = defaultdict(dict)
        self.call_quotes: dict[int, list[Quote]] = defaultdict(list)
        # By grader, the CEL conditions that failed. They point at tools only by name.
        self.conditions: dict[str, str] = {}
        for grade in grades:
            if grade.status in ("fail", "abstain"):
                self._take(grade.grader, grade.evidence)

    def _take(self, grader: str, evidence: JsonObject) -> None:
        """A `python` grader's evidence can have any shape, so nothing here is assumed."""
        for found in _objects(evidence.get("findings")):
            marker = Quote(f"[MASKED:{found.get('rule')}]", grader, in_word=True)
            if call := _CALL.match(as_text(found.get("where"))):
                self.calls[int(call[1])][grader] = f"found {found.get('rule')}"
                self.call_quotes[int(call[1])].append(marker)
            else:
                self.quotes.append(marker)
        for violation in _objects(evidence.get("violations")):
            if isinstance(index := violation.get("call"), int):
                self.calls[index].setdefault(grader, _in_words(violation))
                self.call_quotes[index] += _values([violation], grader)
        if isinstance(expr := evidence.get("expr"), str):
            self.conditions[grader] = expr
        self.quotes += _values(_objects(evidence.get("errors")), grader)
        self.quotes += (Quote(text, grader) for text in _quotations(evidence))
        if isinstance(match := evidence.get("match"), str):
            self.quotes.append(Quote(match, grader, in_word=True))


def arranged(evidence: JsonObject) -> tuple[str, list[JsonObject]]:
    """Its sentence, if it has one; and its findings, followed by whatever else it holds."""
    facts = dict(evidence)
    said = as_text(facts.pop("reason" if "reason" in facts else "message", ""))
    listed = [name for name, value in facts.items() if value and _objects(value) == value]
    findings = [finding for name in listed for finding in facts.pop(name)]
    if facts.get("count") == len(findings):
        del facts["count"]
    known = ({k: v for k, v in one.items() if v is not None} for one in [*findings, facts])
    return said, list(filter(None, known))


def pieces_of(text: str, quotes: Iterable[Quote], chars_max: int | None) -> list[Piece]:
    """End to end, they are the text. Past `chars_max` a stretch with no mark loses its middle."""
    spans = [
        (*found.span(), "evidence", quote.grader)
        for quote in islice(dict.fromkeys(quotes), _QUOTES_MAX)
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


def _occurrences(quote: Quote, text: str) -> list[re.Match[str]]:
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


def _in_words(violation: JsonObject) -> str:
    if isinstance(before := violation.get("not_yet_called"), list):
        return f"called before {', '.join(map(as_text, before))}"
    if violation.get("rule") in ("forbidden", "allowed"):
        return "this tool is not allowed"
    bounds = (
        f"at {word} {violation[key]}"
        for key, word in (("min", "least"), ("max", "most"))
        if violation.get(key) is not None
    )
    problem = violation.get("message") or f"must be {' and '.join(bounds)}"
    return f"{violation.get('path', '')} {problem}".strip()


def _objects(value: Json) -> list[JsonObject]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []
