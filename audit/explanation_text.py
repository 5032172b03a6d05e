"""An explanation, and the answers of judges that were asked again, as lines for a terminal."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

from ..reporting.document import TextTable
from ..reporting.terminal import Cell, styled
from ..reporting.wording import dollars
from ..schemas.erasures import is_erased
from ..schemas.jsontext import Json, JsonObject, as_text
from ..schemas.records import Grade
from .explanation import ExplainedGrade, Explanation
from .rerun import Rerun

Lines = Iterator[Sequence[Cell] | TextTable]

_SHOWN_CHARS = 600
_REASON_CHARS = 200
# A shorter value is shown again in place of a reference to an earlier grader.
_REPEATED_CHARS_MAX = 60
_STABILITY = {True: "stable", False: "unstable", None: "unknown"}


def explanation_lines(explanation: Explanation, full: bool) -> Lines:
    decision, policy = explanation.decision, explanation.decision.policy
    yield [(f"Revision {decision.revision} under {policy.id} ({policy.digest})", "dim")]
    yield [(f"Key {decision.case_key}, received {decision.received_at}", "dim")]
    if decision.routes:
        yield [f"Routed to {', '.join(decision.routes)}"]
    rows = [
        ["also" if index else "decided", reason.clause, reason.code, meaning]
        for index, (reason, meaning) in enumerate(explanation.reasons)
    ]
    yield TextTable("", ["", "Clause", "Reason", "Meaning"], rows)
    if decision.override:
        yield [("\nOverride", "bold")]
        for key in ("owner", "reason", "evidence", "expires_at"):
            if value := getattr(decision.override, key):
                yield _field(key, value, full)
    if decision.replaced_by:
        yield [f"\nA late span replaced this case with {decision.replaced_by}. It counts nowhere."]
    if len(explanation.steps) > 1:
        yield from _step_lines(explanation.steps, full)
    first_seen_by: dict[str, str] = {}
    for grade in explanation.grades:
        yield from _grade_lines(grade, first_seen_by, full)
    if explanation.case is None:
        cause = "An erasure" if is_erased(explanation.decision) else "Retention"
        yield [f"\n{cause} has removed the case itself, so what the checks saw cannot be shown."]
    if len(explanation.revisions) > 1:
        rows = [
            [str(one.revision), one.decided_at, one.disposition, one.reasons[0].code, one.id]
            for one in explanation.revisions
        ]
        yield TextTable("", [">Revision", "Decided", "Disposition", "Reason", "Decision"], rows)
    yield []


def _step_lines(steps: list[JsonObject], full: bool) -> Lines:
    yield [("\nThe turn", "bold")]
    for step in steps:
        if "call" in step:
            yield _field(f"{step['speaker']} calls", f"{step['call']}({step['arguments']})", full)
        else:
            yield _field(step["speaker"], step["text"], full)
        for grader, words in step["objections"].items():
            yield [(f"    ^ {grader}: {words}", "red")]


def rerun_lines(reruns: Sequence[Rerun]) -> Lines:
    rows = [
        [
            one.grader,
            _answer(one.logged),
            f"{one.same} of {one.answered}",
            _tally(one.grades),
            _cost(one.grades),
            _STABILITY[one.stable],
        ]
        for one in reruns
    ]
    if rows:
        headers = ["Judge", "Logged", ">Same again", "Answers", ">Cost", ""]
        yield TextTable("Asked again", headers, rows)
    for one in reruns:
        others = {_answer(g): g for g in one.grades if _answer(g) != _answer(one.logged)}
        for answer, grade in others.items():
            why = str(grade.evidence.get("reason") or grade.evidence.get("message") or "")
            yield [(f"{one.grader}, {answer}: ", "dim"), why[:_REASON_CHARS]]


def _grade_lines(explained: ExplainedGrade, first_seen_by: dict[str, str], full: bool) -> Lines:
    grade = explained.grade
    label = f" ({grade.label})" if grade.label not in (None, grade.status) else ""
    score = "" if grade.score is None else f", score {grade.score:g}"
    about = f"  {grade.severity}, version {grade.version}"
    yield ["\n", (grade.grader, "bold"), ": ", styled(grade.status), label, score, (about, "dim")]
    for name, value in explained.saw.items():
        text = "(not in the case)" if value is None else as_text(value)
        first = first_seen_by.setdefault(text, grade.grader)
        is_repeat = first != grade.grader and len(text) > _REPEATED_CHARS_MAX
        yield _field(f"saw {name}", f"(the same as {first})" if is_repeat else text, full)
    for name, value in grade.evidence.items():
        yield _field(name, value, full)
    if call := grade.call:
        tokens = f"{call.input_tokens or '?'} tokens in, {call.output_tokens or '?'} out"
        cost = f"cost {dollars(call.cost_usd)}" + ", reused from an earlier call" * call.reused
        yield _field("call", f"{call.model}, {call.latency_ms} ms, {tokens}, {cost}", full)
    for prompt in explained.prompts if full else ():
        for message in prompt:
            yield _field(f"prompt, {message['role']}", message["content"], full)


def _field(name: str, value: Json, full: bool) -> list[Cell]:
    is_table = isinstance(value, list) and value and isinstance(value[0], dict)
    text = "".join(f"\n{as_text(row)}" for row in value) if is_table else as_text(value)
    if len(text) > _SHOWN_CHARS and not full:
        text = f"{text[:_SHOWN_CHARS]}… ({len(text) - _SHOWN_CHARS:,} more characters with --full)"
    first, newline, rest = text.partition("\n")
    return [(f"  {name}: ", "dim"), first, newline, textwrap.indent(rest, "    ")]


def _answer(grade: Grade) -> str:
    return grade.label or grade.status


def _tally(grades: Sequence[Grade]) -> str:
    counts = ", ".join(f"{n} {answer}" for answer, n in Counter(map(_answer, grades)).most_common())
    scores = [grade.score for grade in grades if grade.score is not None]
    return f"{counts}; scores {min(scores):g} to {max(scores):g}" if scores else counts


def _cost(grades: Sequence[Grade]) -> str:
    costs = [grade.call.cost_usd for grade in grades if grade.call and grade.status != "error"]
    known = [cost for cost in costs if cost is not None]
    return dollars(sum(known) if len(known) == len(costs) else None)
