"""The precedence table: every matching row adds its reasons, and the first one decides.

So an outage never hides a veto, and scores are never averaged: nothing outweighs a veto.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..graders.spec import AFTER_VETO
from ..schemas.records import Disposition, Flaw, Grade, Reason
from .file import GraderRule
from .rules import DISAGREEMENT, Rules, is_stale

# The evidence code of the error that stands in for a judge that has not reported.
NOT_REPORTED = "not_reported"
_DISAGREEMENTS = "disagreements"
_FLAW_CLAUSES = {"unread_content": "unreadContent", "cut_off": "cutOff"}

Grades = Mapping[str, Grade]


class Match(NamedTuple):
    disposition: Disposition
    reason: Reason
    route: str | None = None


class Dispute(NamedTuple):
    """A judge that disagrees with the checks of its criterion."""

    reason: Reason
    # Its failure does not fail the case. A veto, a review rule or a fitted table still applies.
    overruled: bool
    needs_review: bool


class Verdict(NamedTuple):
    """What the rules make of a case's grades."""

    disposition: Disposition
    vetoed: bool
    reasons: list[Reason]
    missing: list[str]
    routes: list[str]


def judge_grades(
    rules: Rules, listed: Sequence[Grade], empty_output: bool, flaws: Sequence[Flaw]
) -> Verdict:
    grades = {grade.grader: grade for grade in listed}
    gaps = list(_gaps(rules, grades))
    vetoes = list(_vetoes(rules, grades))
    doubts = list(_doubts(rules, grades))
    disputes = list(_disputes(rules, grades))
    accounted_for = {match.reason.grader for match in (*vetoes, *doubts)}
    accounted_for |= {dispute.reason.grader for dispute in disputes if dispute.overruled}
    # Ahead of ordinary failures, which may only be what a part of the output looks like.
    unseen = [Match("review", Reason(flaw, _FLAW_CLAUSES[flaw])) for flaw in flaws]
    matches = [*gaps, *vetoes, *unseen, *doubts, *_failures(rules, grades, accounted_for)]
    if empty_output:
        matches.append(Match("review", Reason("empty_output", "emptyOutput")))
    if not matches and not any(grade.status in ("pass", "fail") for grade in listed):
        matches.append(Match("review", Reason("no_grader_applied", "noGraderApplied")))
    cell = _table_cell(rules, grades)
    disputed = [Match("review", d.reason, _DISAGREEMENTS) for d in disputes if d.needs_review]
    if cell and not ((matches or disputed) and cell.disposition == "pass"):
        matches.append(cell)
    # After the failures, since a disagreement on one criterion excuses no other.
    matches += disputed
    matches = matches or [Match("pass", Reason("no_objection", "otherwise"))]
    disposition = matches[0].disposition
    matches += (
        Match(disposition, d.reason, _DISAGREEMENTS) for d in disputes if not d.needs_review
    )
    routes = [
        match.route or "uncertain"
        for match in matches
        if match.route or match.disposition == disposition == "review"
    ]
    return Verdict(
        disposition,
        vetoed=bool(vetoes),
        reasons=[match.reason for match in matches],
        missing=[grade.grader for grade in listed if grade.status == "error"],
        routes=list(dict.fromkeys(routes)),
    )


def is_veto(reason: Reason) -> bool:
    return reason.clause == "critical" or reason.clause.startswith("vetoes[")


def criterion_of(disagreement: Reason) -> str:
    return disagreement.clause.removeprefix("criterion[").removesuffix("]")


def is_unreported(grade: Grade) -> bool:
    return grade.status == "error" and grade.evidence.get("code") == NOT_REPORTED


def _gaps(rules: Rules, grades: Grades) -> Iterator[Match]:
    for name in rules.required:
        grade = grades.get(name)
        if grade is None or grade.status == "error":
            timed_out = grade is None or is_unreported(grade)
            code = "required_grader_timeout" if timed_out else "required_grader_error"
            yield Match("incomplete", Reason(code, "requiredGraders", name), "incomplete")


def _vetoes(rules: Rules, grades: Grades) -> Iterator[Match]:
    by_rule = set()
    for reason, rule in _matching("vetoes", rules.vetoes, grades):
        by_rule.add(rule.grader)
        yield Match("fail", reason, rule.route or "vetoes")
    for name, grade in grades.items():
        critical = rules.severities.get(name) == "critical"
        if critical and grade.status == "fail" and name not in by_rule:
            yield Match("fail", Reason("critical_failure", "critical", name), "vetoes")


def _doubts(rules: Rules, grades: Grades) -> Iterator[Match]:
    by_rule = set()
    for reason, rule in _matching("reviewRules", rules.review_rules, grades):
        by_rule.add(rule.grader)
        yield Match("review", reason, rule.route)
    for name in rules.required:
        if name in grades and grades[name].status == "abstain" and name not in by_rule:
            yield Match("review", Reason("required_grader_abstained", "requiredGraders", name))


def _disputes(rules: Rules, grades: Grades) -> Iterator[Dispute]:
    for name, criterion in rules.criteria.items():
        checks = {n: grades[n].status for n in criterion.checks if n in grades}
        said = set(checks.values()) - {"skipped"}
        if "fail" not in said and said != {"pass"}:
            continue
        contrary = "pass" if "fail" in said else "fail"
        # An `info` check is only reported, so it cannot take a failure away either.
        overrules = any(s == "pass" and rules.severities[n] != "info" for n, s in checks.items())
        for judge in criterion.judges:
            if judge in grades and grades[judge].status == contrary:
                is_doubt = overrules and contrary == "fail" and _can_fail_alone(rules, judge)
                reason = Reason(DISAGREEMENT, f"criterion[{name}]", judge)
                yield Dispute(reason, overrules, is_doubt and criterion.on_dispute == "review")


def _can_fail_alone(rules: Rules, name: str) -> bool:
    in_table = rules.aggregate.criteria if rules.aggregate and rules.aggregate.table else ()
    return rules.severities.get(name, "info") != "info" and name not in in_table


def _failures(rules: Rules, grades: Grades, accounted_for: set[str | None]) -> Iterator[Match]:
    for name, grade in grades.items():
        if grade.status == "fail" and _can_fail_alone(rules, name) and name not in accounted_for:
            yield Match("fail", Reason("grader_failed", "severity", name))


def _table_cell(rules: Rules, grades: Grades) -> Match | None:
    aggregate = rules.aggregate
    if aggregate is None or aggregate.table is None:
        return None
    criteria = [grades[name] for name in aggregate.criteria if name in grades]
    # Without all its labels there is no cell to look up, and an earlier row has decided.
    if len(criteria) < len(aggregate.criteria) or any(
        grade.status in ("error", "abstain") or grade.label == AFTER_VETO for grade in criteria
    ):
        return None
    if is_stale(aggregate, {grade.grader: grade.version for grade in criteria}):
        return Match("review", Reason("aggregate_table_stale", "aggregate.table"))
    labels = {grade.grader: grade.label for grade in criteria}
    for index, cell in enumerate(aggregate.table.cells):
        if cell.labels == labels:
            clause = f"aggregate.table.cells[{index}]"
            if cell.cases < aggregate.table.min_cases:
                return Match("review", Reason("aggregate_cell_thin", clause))
            return Match(cell.disposition, Reason(f"aggregate_{cell.disposition}", clause))
    return Match("review", Reason("aggregate_cell_absent", "aggregate.table"))


def _matching(
    key: str, rules: Sequence[GraderRule], grades: Grades
) -> Iterator[tuple[Reason, GraderRule]]:
    for index, rule in enumerate(rules):
        grade = grades.get(rule.grader)
        if grade is not None and rule.when in (grade.label, grade.status):
            yield Reason(rule.reason or rule.when, f"{key}[{index}]", rule.grader), rule
