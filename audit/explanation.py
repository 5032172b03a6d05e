"""Answers two questions about a case: what did each grader see, and which rule decided?"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from ..graders.config import SettingError
from ..graders.errors import GradingError
from ..graders.judges.questions import prompts
from ..graders.masking import Masker
from ..graders.objections import objections_in
from ..graders.templates import Template
from ..graders.transcript import Line, lines_of
from ..graders.view import View
from ..review.history import History
from ..schemas.jsontext import Json, JsonObject
from ..schemas.records import Case, Decision, Grade, Reason

_HIDDEN = "(not in the case once it is masked)"
_SENTENCES = {
    "required_grader_error": "{grader} is required, and could not grade the case",
    "required_grader_timeout": "{grader} is required, and had not reported by the timeout",
    "criterion_disagreement": "{grader} disagrees with a check of the same criterion",
    "critical_failure": "{grader} is critical, and failed",
    "required_grader_abstained": "{grader} is required, and abstained",
    "grader_failed": "{grader} failed, and its severity is above info",
    "unread_content": "a part of the output could not be read, and was only scanned as it came",
    "cut_off": "the answer was cut off or filtered before its end",
    "empty_output": "the output has neither text nor a tool call",
    "no_grader_applied": "no grader gave a pass or a fail",
    "aggregate_pass": "the fitted table passes this combination of labels",
    "aggregate_fail": "the fitted table fails this combination of labels",
    "aggregate_review": "the fitted table leaves this combination of labels to a person",
    "aggregate_cell_absent": "the fitted table has no cell for this combination of labels",
    "aggregate_cell_thin": "the table's cell for these labels rests on too few cases",
    "aggregate_table_stale": "the table was fitted on other versions of its graders",
    "no_objection": "every required grader reported, and no clause objects",
    "override": "a person overrode the policy",
}


class _Views(NamedTuple):
    # Only to learn whether the case has a field.
    raw: View
    masked: View


@dataclass(frozen=True)
class ExplainedGrade:
    grade: Grade
    # What each of the grader's templates gave. None where the case lacks the field.
    saw: JsonObject
    # The messages of each prompt that a judge was sent.
    prompts: list[list[dict[str, str]]]


@dataclass(frozen=True)
class Explanation:
    """A case's last decision, and how it came about. All its text is masked."""

    # Oldest first.
    revisions: list[Decision]
    # Each of the decision's reasons, with its meaning in words.
    reasons: list[tuple[Reason, str]]
    grades: list[ExplainedGrade]
    # Its `item` and `sample`. None once retention has removed it.
    case: JsonObject | None
    # The turn in order. Each has its speaker, its text or call, and the graders' objections.
    steps: list[JsonObject]

    @property
    def decision(self) -> Decision:
        return self.revisions[-1]

    def as_json(self) -> JsonObject:
        plain = msgspec.to_builtins
        return {
            **plain(self.decision),
            "reasons": [{**plain(reason), "meaning": meaning} for reason, meaning in self.reasons],
            "grades": [{**plain(g.grade), "saw": g.saw, "prompts": g.prompts} for g in self.grades],
            "case": self.case,
            "steps": self.steps,
            "revisions": plain(self.revisions),
        }


def explain(history: History) -> Explanation:
    decision, case, masker = history.decision, history.case, history.masker
    policy = history.definitions.get((decision.policy.id, decision.policy.digest))
    rules = policy.body["rules"] if policy else {}
    views = _Views(View(case, masker), View(masked_case(case, masker), masker)) if case else None
    return Explanation(
        history.decisions,
        [(reason, meaning_of(reason, rules)) for reason in decision.reasons],
        [_explained(grade, history, views) for grade in decision.grades],
        {"item": views.masked.item, "sample": views.masked.sample} if views else None,
        _steps(views.masked, decision.grades) if views else [],
    )


def _steps(view: View, grades: Sequence[Grade]) -> list[JsonObject]:
    """The turn in order, from its request on, with what the graders object to in each step."""
    objections: dict[tuple[str, int | None], dict[str, str]] = defaultdict(dict)
    for one in objections_in(grades):
        objections[one.to, one.number].setdefault(one.grader, one.words)
    *earlier, answer = lines_of(view)
    is_output = (n for n, one in enumerate(earlier) if one.step is not None or _has_own_call(one))
    first = next(is_output, len(earlier))
    start = max((n for n in range(first) if earlier[n].speaker == "user"), default=first)
    steps: list[JsonObject] = []
    if not earlier and isinstance(question := view.item.get("question"), str):
        steps.append({"speaker": "user", "text": question, "objections": {}})
    for line in (*earlier[start:], answer):
        if line.text:
            own = objections[("answer", 0) if line is answer else ("step", line.step)]
            steps.append({"speaker": line.speaker, "text": line.text, "objections": own})
        for index, call in line.calls:
            made = {"speaker": line.speaker, "call": call.name, "arguments": call.arguments}
            steps.append({**made, "objections": objections["call", index]})
    return steps


def _has_own_call(line: Line) -> bool:
    return any(index is not None for index, _ in line.calls)


def masked_case(case: Case, masker: Masker) -> Case:
    """Masked whole, before any part is picked out: some secrets are known only by their key."""
    item, sample = masker.for_case(case).value([case.item, case.sample])
    return msgspec.structs.replace(case, item=item, sample=sample)


def meaning_of(reason: Reason, rules: JsonObject) -> str:
    """The clause in words. `rules` are the policy's, as logged."""
    if found := re.fullmatch(r"(vetoes|reviewRules)\[(\d+)\]", reason.clause):
        listed = rules.get(found[1])
        when = f'"{listed[int(found[2])]["when"]}"' if listed else "a result"
        consequence = "is a veto" if found[1] == "vetoes" else "needs a person's review"
        return f"{reason.grader} gave {when}, which {consequence}"
    return _SENTENCES.get(reason.code, reason.code).format(grader=reason.grader)


def _explained(grade: Grade, history: History, views: _Views | None) -> ExplainedGrade:
    request, spec = history.requests.get((grade.grader, grade.version)), history.spec_of(grade)
    reads = spec.reads if spec and grade.status != "skipped" else {}
    saw = {name: _filled(source, views) for name, source in reads.items()} if views else {}
    sent = prompts(request.question) if request else []
    return ExplainedGrade(grade, saw, history.masker.value(sent))


def _filled(source: str, views: _Views) -> Json:
    """The template's masked value, or None if the case lacks one of its fields."""
    try:
        template = Template(source)
        template.value(views.raw)
    except GradingError:
        return None
    except SettingError:
        return _HIDDEN
    try:
        if template.is_one_field:
            return template.fields[0].masked(views.masked)
        return template.masked_text(views.masked)
    except GradingError:
        return _HIDDEN
