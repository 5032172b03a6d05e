"""Finds the calls and messages of a turn that its grades object to, and says why in words."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ..schemas.jsontext import Json, JsonObject, as_text
from ..schemas.records import Grade

# A key of `sample`: the kinds of marker that stand where a scan found something in the original.
MASKED_FINDINGS = "masked_findings"

_PLACE = re.compile(r"(sample\.output_tools|item\.messages)\[(\d+)\]")


class Objection(NamedTuple):
    grader: str
    # A call by its index among the output's, a step by its index in `item.messages`.
    to: Literal["call", "step", "answer"]
    number: int
    words: str
    # The finding or violation in the grade's evidence.
    detail: JsonObject


def objections_in(grades: Iterable[Grade]) -> Iterator[Objection]:
    """A `python` grader's evidence can have any shape, so nothing here is assumed."""
    for grade in (grade for grade in grades if grade.status in ("fail", "abstain")):
        evidence = grade.evidence
        for found in objects_in(evidence.get("findings")):
            yield _placed(grade.grader, f"found {found.get('rule')}", found)
        if isinstance(evidence.get("match"), str):
            yield _placed(grade.grader, "matches its pattern", evidence)
        for violation in objects_in(evidence.get("violations")):
            if isinstance(index := violation.get("call"), int):
                yield Objection(grade.grader, "call", index, _in_words(violation), violation)


def with_masked_findings(sample: JsonObject, grades: Iterable[Grade]) -> JsonObject:
    """A masked sample in which the scans that gave these grades will find the same again."""
    kinds = {kind for grade in grades for kind in _kinds_found(grade.evidence)}
    return {**sample, MASKED_FINDINGS: sorted(kinds)} if kinds else sample


def _kinds_found(evidence: JsonObject) -> Iterator[str]:
    """A `multi` has the evidence of each part inside its own."""
    yield from (as_text(f["rule"]) for f in objects_in(evidence.get("findings")) if "rule" in f)
    for inner in objects_in([*evidence.values()]):
        yield from _kinds_found(inner)


def objects_in(value: Json) -> list[JsonObject]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []


def _placed(grader: str, words: str, detail: JsonObject) -> Objection:
    place = _PLACE.match(as_text(detail.get("where")))
    if place is None:
        return Objection(grader, "answer", 0, words, detail)
    to = "step" if place[1] == "item.messages" else "call"
    return Objection(grader, to, int(place[2]), words, detail)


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
