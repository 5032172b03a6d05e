"""Makes the next revision of a case's decision."""

from collections.abc import Mapping, Sequence
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from ..schemas import jsontext
from ..schemas.records import Decision, Grade, Override, Plan, Reason
from ..schemas.times import Timestamp
from .policy import Policy
from .precedence import Verdict, is_veto
from .routes import AUDIT, routes_for
from .rules import Rules

# For all of a case's grades together, so that its plan, decision and reviews fit on a topic.
GRADES_BYTES_MAX = 4 * 1024 * 1024

_encode = msgspec.json.Encoder().encode
_evidence_of = attrgetter("evidence")


def decide(
    policy: Policy,
    about: Plan | Decision,
    grades: list[Grade],
    previous: Decision | None,
    override: Override | None,
    at: Timestamp,
    grades_offset: int,
) -> Decision:
    """Nothing in the result comes from a clock or chance, so a repeat is identical."""
    verdict = policy.verdict(grades, about.empty_output, about.flaws)
    routes = routes_for(policy.rules, verdict, about, about.slices)
    excerpt = about.excerpt
    if override and previous and _has_new_veto(verdict, previous):
        override = None
    if override:
        verdict = _overridden(verdict, override)
        routes = [*verdict.routes, *(route for route in routes if route == AUDIT)]
        excerpt, override = excerpt or override.excerpt, replace(override, excerpt={})
    if about.sentinel:
        routes = []
    # A later revision can send this case for review, and then needs something to quote.
    keeps_excerpt = routes or verdict.missing or (previous and previous.excerpt)
    supersedes = previous.id if previous else None
    return Decision(
        id=_decision_id(about.case_key, _id_ending(about, supersedes, grades, override)),
        case_id=about.case_id,
        case_key=about.case_key,
        revision=previous.revision + 1 if previous else 1,
        supersedes=supersedes,
        disposition=verdict.disposition,
        vetoed=verdict.vetoed,
        reasons=verdict.reasons,
        missing=verdict.missing,
        routes=routes,
        policy=about.policy,
        slices=about.slices,
        grades=within_budget(grades),
        conversation_id=about.conversation_id,
        source=about.source,
        received_at=about.received_at,
        decided_at=at,
        probability=about.probability,
        empty_output=about.empty_output,
        flaws=about.flaws,
        excerpt=excerpt if keeps_excerpt else {},
        override=override,
        sentinel=about.sentinel,
        replaces=about.replaces,
        content_key=about.content_key,
        unsliced_key=about.unsliced_key,
        grades_offset=grades_offset,
    )


class FirstDecisions:
    """Decides new cases that await no judge, exactly as `decide` does.

    Most plans of a batch share one list of grades. What follows from a list is worked out once.
    """

    def __init__(self, policies: Mapping[str, Policy]) -> None:
        self._policies = policies
        # Each entry holds its plan, so that no other list can take that list's `id`.
        self._known: dict[object, tuple[Plan, Decision, Rules, Verdict, bytes]] = {}

    def of(self, plan: Plan, offset: int) -> Decision:
        key = (id(plan.grades), plan.policy, plan.empty_output, plan.sentinel, *plan.flaws)
        if plan.excerpt or key not in self._known:
            return self._in_full(plan, offset, key)
        _, alike, rules, verdict, id_ending = self._known[key]
        if routes_for(rules, verdict, plan, plan.slices) != alike.routes:
            return self._in_full(plan, offset, key)
        return replace(
            alike,
            id=_decision_id(plan.case_key, id_ending),
            case_id=plan.case_id,
            case_key=plan.case_key,
            slices=plan.slices,
            conversation_id=plan.conversation_id,
            source=plan.source,
            received_at=plan.received_at,
            decided_at=plan.at,
            probability=plan.probability,
            replaces=plan.replaces,
            content_key=plan.content_key,
            unsliced_key=plan.unsliced_key,
            grades_offset=offset,
        )

    def _in_full(self, plan: Plan, offset: int, key: object) -> Decision:
        policy = self._policies[plan.policy.digest]
        grades = list({grade.grader: grade for grade in plan.grades}.values())
        decision = decide(policy, plan, grades, None, None, plan.at, offset)
        if not plan.excerpt and not any(map(_evidence_of, grades)):
            verdict = policy.verdict(grades, plan.empty_output, plan.flaws)
            ending = _id_ending(plan, None, grades, None)
            self._known[key] = plan, decision, policy.rules, verdict, ending
        return decision


def as_replaced(decision: Decision, by: str) -> Decision:
    """A case's last revision, which takes it off every route."""
    decision_id = jsontext.digest([decision.id, by])
    return replace(decision, id=decision_id, routes=[], replaced_by=by)


def within_budget(grades: list[Grade]) -> list[Grade]:
    """Past the budget, each grade whose evidence takes more than its share loses that evidence."""
    if not any(map(_evidence_of, grades)) or len(_encode(grades)) <= GRADES_BYTES_MAX:
        return grades
    share = GRADES_BYTES_MAX // len(grades)
    cut = {"message": "The evidence is left out: this case's grades took more than 4 MiB."}
    return [g if len(_encode(g)) <= share else replace(g, evidence=cut) for g in grades]


def _has_new_veto(verdict: Verdict, previous: Decision) -> bool:
    """Whether a grader vetoes that did not in the decision that the person saw."""
    known = {reason.grader for reason in previous.reasons if is_veto(reason)}
    return any(is_veto(reason) and reason.grader not in known for reason in verdict.reasons)


def _overridden(verdict: Verdict, override: Override) -> Verdict:
    return Verdict(
        override.to,
        vetoed=verdict.vetoed and override.to != "pass",
        reasons=[Reason("override", "override"), *verdict.reasons],
        missing=verdict.missing,
        routes=["uncertain"] if override.to == "review" else [],
    )


def _decision_id(case_key: str, ending: bytes) -> str:
    """The digest of one JSON list: the key, and then the parts of `_id_ending`."""
    return jsontext.digest_bytes(b"[%b,%b" % (jsontext.dumps(case_key), ending))


def _id_ending(
    about: Plan | Decision,
    supersedes: str | None,
    grades: Sequence[Grade],
    override: Override | None,
) -> bytes:
    """Times and offsets are left out, so both hosts give a decision the same id."""
    outcomes = [(g.grader, g.version, g.status, g.label, g.score) for g in grades]
    return jsontext.dumps([about.policy.digest, supersedes, outcomes, override and override.id])[1:]
