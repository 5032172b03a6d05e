"""Says in words what each grader can do to a case, for a person who reads a contract."""

import re

from ..graders.base import AnyGrader
from .contract import Contract
from .rules import Rules, is_stale

_SINGLE_BRACES = re.compile(r"^\{[^\W\d]\w*\}$|(?<!\{)\{(?:item|sample)\.[\w.]+\}")


def consequences(rules: Rules, grader: AnyGrader) -> list[str]:
    name = grader.name
    vetoes = [rule for rule in rules.vetoes if rule.grader == name]
    reviews = [rule for rule in rules.review_rules if rule.grader == name]
    lines = [f"{rule.when} → veto ({rule.reason})" for rule in vetoes]
    lines += (f"{rule.when} → review ({rule.reason})" for rule in reviews)
    ruled = {rule.when for rule in (*vetoes, *reviews)}
    # A check with two labels passes with the first.
    fails_by_rule = "fail" in ruled or (len(grader.labels) == 2 and grader.labels[1] in ruled)
    in_table = rules.aggregate and rules.aggregate.table and name in rules.aggregate.criteria
    if grader.settings.severity == "critical":
        lines += [] if fails_by_rule and not reviews else ["fail → veto"]
    elif in_table:
        lines.append("its label → the fitted table")
    elif not fails_by_rule:
        lines.append(
            "fail → " + ("reported only" if grader.settings.severity == "info" else "fail")
        )
    if name not in rules.required:
        return [*lines, "error → reported only (optional)"]
    if "abstain" not in ruled and (grader.can_abstain or grader.settings.slices):
        lines.append("abstain → review")
    return [*lines, "error → incomplete"]


def warnings(contract: Contract) -> list[str]:
    """What is valid in a contract, but probably not what its author wants."""
    found = [f"{g.name}: {warning}" for g in contract.graders for warning in g.warnings()]
    found += (
        f'{grader.name}: "{slip[0]}" in {key} is only text. A field is written "{{{{item.NAME}}}}".'
        for grader in contract.graders
        for key, template in grader.reads.items()
        if (slip := _SINGLE_BRACES.search(template.source))
    )
    rules = contract.policy.rules
    versions = {grader.name: grader.version for grader in contract.graders}
    if rules.aggregate and is_stale(rules.aggregate, versions):
        found.append(
            "aggregate.table was fitted on other versions of its graders, so every case that "
            "reaches it goes to review. Fit it again."
        )
    return found
