"""Checks a policy file against the graders, and reduces it to all that shapes a decision."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from msgspec.structs import replace

from ..graders.config import SettingError
from ..graders.spec import GraderSpec
from ..schemas.errors import did_you_mean, quoted
from ..schemas.records import Severity
from .file import Aggregate, GraderRule, PolicyFile, RouteRule, Section

DISAGREEMENT = "criterion_disagreement"

# The reasons that come with a pass.
NO_OBJECTIONS = ("no_objection", "aggregate_pass")
# The reasons that the precedence table gives by itself; a rule's reason is the user's own.
BUILT_IN_REASONS = (
    "required_grader_error",
    "required_grader_timeout",
    "critical_failure",
    "required_grader_abstained",
    "grader_failed",
    "unread_content",
    "cut_off",
    "empty_output",
    "no_grader_applied",
    "aggregate_pass",
    "aggregate_fail",
    "aggregate_review",
    "aggregate_cell_absent",
    "aggregate_cell_thin",
    "aggregate_table_stale",
    DISAGREEMENT,
    "no_objection",
    "override",
)


class Criterion(Section, frozen=True):
    """The graders that say they measure the same thing."""

    checks: list[str]
    judges: list[str]
    # What follows when a judge fails what the checks passed. Format 1 overruled the judge.
    on_dispute: Literal["review", "overrule"]


class Rules(Section, frozen=True):
    """A stored format: the resolver and a replay read it back from the log."""

    severities: dict[str, Severity]
    required: list[str]
    timeout_seconds: float
    vetoes: list[GraderRule] = []
    review_rules: list[GraderRule] = []
    aggregate: Aggregate | None = None
    routes: list[RouteRule] = []
    audit_rate: float = 0.0
    # Only those that both a check and a judge name.
    criteria: dict[str, Criterion] = {}

    def vetoing(self) -> list[str]:
        """The graders whose word alone can veto a case."""
        critical = (name for name, severity in self.severities.items() if severity == "critical")
        return list(dict.fromkeys([*(rule.grader for rule in self.vetoes), *critical]))


def compile_rules(file: PolicyFile, graders: Sequence[GraderSpec]) -> Rules:
    by_name = {grader.name: grader for grader in graders}
    criteria = file.aggregate.criteria if file.aggregate else []
    listed, optional = file.required_graders or [], file.optional_graders
    _check_names("requiredGraders", listed, by_name)
    _check_names("optionalGraders", optional, by_name)
    _check_names("aggregate.criteria", criteria, by_name)
    vetoes = list(_checked_rules("vetoes", file.vetoes, by_name))
    review_rules = list(_checked_rules("reviewRules", file.review_rules, by_name))
    _check_routes(file.routes, [rule.reason or "" for rule in (*vetoes, *review_rules)])
    if file.aggregate:
        _check_cells(file.aggregate, by_name)
    required = {
        *listed,
        *criteria,
        *(rule.grader for rule in (*vetoes, *review_rules)),
        *(grader.name for grader in graders if grader.severity == "critical"),
    }
    for index, name in enumerate(optional):
        if name in required:
            raise SettingError(
                f"optionalGraders[{index}]",
                f'"{name}" cannot be optional: it is critical, or requiredGraders, a rule or the '
                "aggregate names it.",
            )
    required |= {one.name for one in graders if one.severity != "info"} - set(optional)
    return Rules(
        severities={grader.name: grader.severity for grader in graders},
        required=sorted(required),
        timeout_seconds=file.timeout_seconds,
        vetoes=vetoes,
        review_rules=review_rules,
        aggregate=file.aggregate,
        routes=file.routes,
        audit_rate=file.sampling.audit_rate,
        criteria=_shared_criteria(graders),
    )


def _shared_criteria(graders: Sequence[GraderSpec]) -> dict[str, Criterion]:
    criteria: dict[str, Criterion] = {}
    for grader in graders:
        if name := grader.criterion:
            named = criteria.setdefault(name, Criterion([], [], "review"))
            (named.judges if grader.is_judge else named.checks).append(grader.name)
    return {name: named for name, named in criteria.items() if named.checks and named.judges}


def _check_names(key: str, names: Sequence[str], graders: Mapping[str, GraderSpec]) -> None:
    for index, name in enumerate(names):
        _grader(f"{key}[{index}]", name, graders)
        if name in names[:index]:
            raise SettingError(f"{key}[{index}]", f'"{name}" is named twice. Remove one.')


def _grader(key: str, name: str, graders: Mapping[str, GraderSpec]) -> GraderSpec:
    if name not in graders:
        near = did_you_mean(name, graders)
        raise SettingError(key, f'no grader is named "{name}".{near} There are {quoted(graders)}.')
    return graders[name]


def _checked_rules(
    key: str, rules: Sequence[GraderRule], graders: Mapping[str, GraderSpec]
) -> Iterator[GraderRule]:
    for index, rule in enumerate(rules):
        grader = _grader(f"{key}[{index}].grader", rule.grader, graders)
        when = _outcome(f"{key}[{index}].when", rule.when, grader)
        yield replace(rule, when=when, reason=rule.reason or f"{rule.grader}_{when}")


def _outcome(key: str, given: str, grader: GraderSpec) -> str:
    """The label or status that `given` names, as the grader spells it."""
    known = grader.outcomes
    for outcome in known:
        if outcome.casefold() == given.strip().casefold():
            return outcome
    raise SettingError(key, f'{grader.name} never gives "{given}". Use one of {quoted(known)}.')


def _check_routes(routes: Sequence[RouteRule], rule_reasons: Sequence[str]) -> None:
    known = list(dict.fromkeys([*rule_reasons, *BUILT_IN_REASONS]))
    for index, route in enumerate(routes):
        for reason in route.reasons:
            if reason not in known:
                raise SettingError(
                    f"routes[{index}].reasons",
                    f'no clause gives the reason "{reason}".{did_you_mean(reason, known)} '
                    f"There are {quoted(known)}.",
                )


def _check_cells(aggregate: Aggregate, graders: Mapping[str, GraderSpec]) -> None:
    table = aggregate.table
    if table is None:
        return
    # A stale table is not consulted, and must not stop the command that fits it again.
    stale = is_stale(aggregate, {name: grader.version for name, grader in graders.items()})
    seen = set()
    for index, cell in enumerate(table.cells):
        key = f"aggregate.table.cells[{index}].labels"
        if set(cell.labels) != set(aggregate.criteria):
            raise SettingError(key, f"give one label for each of {quoted(aggregate.criteria)}.")
        for name, label in cell.labels.items():
            if not stale and (known := _outcome(key, label, graders[name])) != label:
                raise SettingError(key, f'write "{label}" as {name} does: "{known}".')
        labels = frozenset(cell.labels.items())
        if labels in seen:
            raise SettingError(key, "an earlier cell has the same labels. Remove one.")
        seen.add(labels)


def is_stale(aggregate: Aggregate, versions: Mapping[str, str]) -> bool:
    fitted_on = aggregate.table.grader_versions if aggregate.table else {}
    return any(versions.get(name) != version for name, version in fitted_on.items())
