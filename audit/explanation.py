"""Answers two questions about a case: what did each grader see, and which rule decided?"""

import re
from typing import NamedTuple

import msgspec

from ..graders.config import SettingError
from ..graders.errors import GradingError
from ..graders.judges.questions import prompts
from ..graders.masking import Masker
from ..graders.templates import Template
from ..graders.view import View
from ..review.history import History
from ..schemas.jsontext import Json, JsonObject
from ..schemas.records import Case, Grade, Reason

_HIDDEN = "(not in the case once it is masked)"
_SENTENCES = {
    "required_grader_error": "{grader} is required, and could not grade the case",
    "required_grader_timeout": "{grader} is required, and had not reported by the timeout",
    "criterion_disagreement": "{grader} disagrees with a check, whose result stands",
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


def explain(history: History) -> JsonObject:
    """The last decision, with its revisions, the case, and what each grader saw. All masked."""
    decision, case = history.decision, history.case
    masker = history.masker
    policy = history.definitions.get((decision.policy.id, decision.policy.digest))
    rules = policy.body["rules"] if policy else {}
    views = _Views(View(case, masker), View(masked_case(case, masker), masker)) if case else None
    return {
        **msgspec.to_builtins(decision),
        "reasons": [
            {**msgspec.to_builtins(reason), "meaning": meaning_of(reason, rules)}
            for reason in decision.reasons
        ],
        "grades": [
            {**msgspec.to_builtins(grade), **_what_it_saw(grade, history, views, masker)}
            for grade in decision.grades
        ],
        "case": {"item": views.masked.item, "sample": views.masked.sample} if views else None,
        "revisions": msgspec.to_builtins(history.decisions),
    }


def masked_case(case: Case, masker: Masker) -> Case:
    """Masked whole, before any part is picked out: some secrets are known only by their key."""
    item, sample = masker.value([case.item, case.sample])
    return msgspec.structs.replace(case, item=item, sample=sample)


def meaning_of(reason: Reason, rules: JsonObject) -> str:
    """The clause in words. `rules` are the policy's, as logged."""
    if found := re.fullmatch(r"(vetoes|reviewRules)\[(\d+)\]", reason.clause):
        listed = rules.get(found[1])
        when = f'"{listed[int(found[2])]["when"]}"' if listed else "a result"
        consequence = "is a veto" if found[1] == "vetoes" else "needs a person's review"
        return f"{reason.grader} gave {when}, which {consequence}"
    return _SENTENCES.get(reason.code, reason.code).format(grader=reason.grader)


def _what_it_saw(
    grade: Grade, history: History, views: _Views | None, masker: Masker
) -> JsonObject:
    request = history.requests.get((grade.grader, grade.version))
    spec = history.spec_of(grade)
    reads = spec.reads if spec and views and grade.status != "skipped" else {}
    return {
        "saw": {name: _filled(source, views) for name, source in reads.items() if views},
        "prompts": masker.value(prompts(request.question)) if request else [],
    }


def _filled(source: str, views: _Views) -> Json:
    """None where the case lacks a field; the grade's error says which."""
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
