"""Where a decision goes for review, and the records that put it there or take it back."""

from collections.abc import Mapping, Sequence
from typing import Literal

from ..schemas.jsontext import digest_bytes
from ..schemas.records import Case, Decision, Plan, Priority, Reason, Review
from .file import RouteRule
from .policy import Policy
from .precedence import Verdict
from .rules import Rules
from .sampling import is_audited

AUDIT = "audit"
# No revision puts a case on it: a passed case is there while a user's complaint is unreviewed.
FEEDBACK = "feedback"


def routes_for(
    rules: Rules, verdict: Verdict, case: Case | Plan | Decision, slices: Mapping[str, str]
) -> list[str]:
    if not rules.routes and not rules.audit_rate:
        return verdict.routes
    routes = [
        *verdict.routes,
        *(rule.route for rule in rules.routes if _sends(rule, verdict.reasons, slices)),
    ]
    # Slices stay out of the draw, so that a case is drawn as it was in format 1.
    if is_audited(case.unsliced_key or case.case_key, rules.audit_rate):
        routes.append(AUDIT)
    return list(dict.fromkeys(routes))


def reviews_for(policy: Policy, decision: Decision, previous: Decision | None) -> list[Review]:
    """One record for each route of this revision, and one for each route that it has left.

    An audit is opened once. It asks about the output, and a label may have settled it already.
    """
    before = previous.routes if previous else []
    opened = [route for route in decision.routes if route != AUDIT or AUDIT not in before]
    left = [route for route in before if route not in decision.routes]
    return [
        *(review_of(policy, decision, route, "open") for route in opened),
        *(review_of(policy, decision, route, "withdraw") for route in left),
    ]


def _sends(rule: RouteRule, reasons: Sequence[Reason], slices: Mapping[str, str]) -> bool:
    """A rule with neither reasons nor slices sends nothing: it only describes its route."""
    return bool(rule.reasons or rule.slices) and _fits(rule, reasons, slices)


def _fits(rule: RouteRule, reasons: Sequence[Reason], slices: Mapping[str, str]) -> bool:
    has_reason = not rule.reasons or any(reason.code in rule.reasons for reason in reasons)
    return has_reason and all(slices.get(name) in values for name, values in rule.slices.items())


def priority_and_owner(
    policy: Policy, route: str, vetoed: bool, reasons: Sequence[Reason], slices: Mapping[str, str]
) -> tuple[Priority, str | None]:
    rules = [r for r in policy.rules.routes if r.route == route and _fits(r, reasons, slices)]
    priorities: list[Priority] = [rule.priority for rule in rules if rule.priority]
    owners = [rule.owner for rule in rules]
    # An audit is blind, and the owner of the objecting grader would give the verdict away.
    if route != AUDIT:
        owners += [policy.owners.get(reason.grader or "") for reason in reasons]
    default = "low" if route == AUDIT else "urgent" if vetoed else "normal"
    return priorities[0] if priorities else default, next(filter(None, owners), None)


def review_of(
    policy: Policy, decision: Decision, route: str, action: Literal["open", "withdraw"]
) -> Review:
    priority, owner = priority_and_owner(
        policy, route, decision.vetoed, decision.reasons, decision.slices
    )
    return Review(
        id=digest_bytes(f"{decision.id}/{route}".encode()),
        action=action,
        route=route,
        priority=priority,
        owner=owner,
        case_id=decision.case_id,
        case_key=decision.case_key,
        decision_id=decision.id,
        revision=decision.revision,
        disposition=decision.disposition,
        vetoed=decision.vetoed,
        reasons=decision.reasons,
        missing=decision.missing,
        policy=decision.policy,
        slices=decision.slices,
        grades=decision.grades,
        case=decision.excerpt,
        conversation_id=decision.conversation_id,
        source=decision.source,
        received_at=decision.received_at,
        decided_at=decision.decided_at,
    )
