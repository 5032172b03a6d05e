"""A case's profile: all that counting and filtering need to know about it.

A million cases have a few hundred profiles. So the read model counts cases by profile, and each
figure is a sum over the profiles that it is about.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ..policy.policy import Policy
from ..policy.queues import agreeing_label, marks_on, queues_of, verdicts_on
from ..policy.routes import AUDIT, priority_and_owner, routes_for
from ..schemas.labels import DISPOSITION, Label, Mark, blind_verdicts, current_labels
from ..schemas.records import Decision, Reason, Status
from ..schemas.times import Timestamp
from .deployments import Versions

State = Literal["pass", "fail", "review", "incomplete", "pending"]


class Counted(IntEnum):
    """How a row of the read model counts."""

    ALWAYS = 0
    # The same output came again, later or in other slices. Kafka gives it no decision of its own,
    # so it counts with the first one's decision, in a selection that misses the first.
    AS_REPEAT = 1
    # It came again under a new contract, and is pending there.
    AS_REGRADE = 2
    # A sentinel, or a case that a late span replaced.
    NEVER = 3


class Graded(NamedTuple):
    grader: str
    status: Status
    error_code: str | None = None


class Routing(NamedTuple):
    route: str
    priority: str | None = None
    owner: str | None = None


class Profile(Struct, frozen=True, array_like=True, cache_hash=True):
    disposition: State
    versions: Versions = ("", ())
    vetoed: bool = False
    reasons: tuple[Reason, ...] = ()
    grades: tuple[Graded, ...] = ()
    routings: tuple[Routing, ...] = ()
    # A grader above `info` erred. If it was optional the case can pass, but on no evidence.
    has_gap: bool = False
    # What the policy made of the case, where a person has overridden that.
    before_override: "Profile | None" = None

    counted: Counted = Counted.ALWAYS
    probability: float = 1.0
    # The sampling rate, if the case is in the random sample at that rate.
    stratum: float | None = None
    in_conversation: bool = False
    # The last freeze or lifting before the case was received.
    period_start: Timestamp = ""

    # All who labelled the whole of this revision agree with it.
    agreed: bool = False
    # The criteria that someone's last label fails.
    failed_by_people: tuple[str, ...] = ()
    marks: tuple[tuple[str, Mark], ...] = ()
    # By criterion: "pass", "fail" or "tie".
    blind_verdicts: tuple[tuple[str, str], ...] = ()
    has_feedback: bool = False
    # Some who labelled the whole of this revision passed it, and others failed it.
    disputed: bool = False

    @property
    def is_pending(self) -> bool:
        return self.disposition == "pending"

    @property
    def is_measured_pass(self) -> bool:
        return self.disposition == "pass" and (not self.has_gap or bool(self.before_override))

    @property
    def is_audited(self) -> bool:
        return any(one.route == AUDIT for one in self.routings)

    @property
    def is_blinded(self) -> bool:
        """Its verdict is hidden from reviewers until one of them has given theirs blind."""
        return self.is_audited and DISPOSITION not in dict(self.blind_verdicts)

    @property
    def queues(self) -> list[Routing]:
        """The routes on which the case still waits for a person."""
        if self.counted is Counted.NEVER:
            return []
        routes = [one.route for one in self.routings]
        waiting = queues_of(routes, self.vetoed, self.is_blinded, self.agreed)
        return [one for one in self.routings if one.route in waiting]

    def is_routed_to(self, route: str) -> bool:
        return self.counted is not Counted.NEVER and any(x.route == route for x in self.routings)

    def waits_in(self, route: str | None) -> bool:
        return any(one.route == route for one in self.queues)

    def is_hidden_in(self, queue: str | None) -> bool:
        """A veto cannot wait for its audit, so its own queue shows its verdict."""
        return self.is_blinded and (queue == AUDIT or not self.waits_in(queue))


PENDING = Profile("pending")


def profile_of(decision: Decision, policy: Policy | None) -> Profile:
    """The part that the decision itself settles. `policy` is None if the log has lost it."""
    routings = [Routing(route) for route in decision.routes]
    if policy and routings:
        about = decision.vetoed, decision.reasons, decision.slices
        routings = [Routing(x, *priority_and_owner(policy, x, *about)) for x in decision.routes]
    before_override = None
    if policy and decision.override:
        before_override = profile_of(_without_override(decision, policy), policy)
    grades = [
        (g.grader, g.version, g.status, g.severity, g.status == "error" and g.evidence.get("code"))
        for g in decision.grades
    ]
    return _profile(
        decision.disposition,
        decision.vetoed,
        decision.policy.digest,
        tuple(decision.reasons),
        tuple(grades),
        tuple(routings),
        before_override,
    )


def with_labels(profile: Profile, decision_id: str, history: Sequence[Label]) -> Profile:
    failing = {label.criterion for label in current_labels(history) if label.label == "fail"}
    failed = (grade.grader for grade in profile.grades if grade.status == "fail")
    verdicts = set(verdicts_on(history, decision_id).values())
    return replace(
        profile,
        agreed=verdicts == {agreeing_label(profile.disposition, profile.vetoed)},
        disputed=len(verdicts) > 1,
        failed_by_people=tuple(sorted(failing)),
        marks=tuple(sorted(marks_on(history, failed))),
        blind_verdicts=tuple(sorted(blind_verdicts(history).items())),
    )


@lru_cache(maxsize=4096)
def _profile(
    disposition: State,
    vetoed: bool,
    policy_digest: str,
    reasons: tuple[Reason, ...],
    grades: tuple[tuple[str, str, Status, str, object], ...],
    routings: tuple[Routing, ...],
    before_override: Profile | None,
) -> Profile:
    versions = policy_digest, tuple(sorted((name, version) for name, version, *_ in grades))
    graded = tuple(
        Graded(name, status, str(code or "error") if status == "error" else None)
        for name, _, status, _, code in grades
    )
    has_gap = any(status == "error" and severity != "info" for _, _, status, severity, _ in grades)
    return Profile(
        disposition, versions, vetoed, reasons, graded, routings, has_gap, before_override
    )


def _without_override(decision: Decision, policy: Policy) -> Decision:
    own = policy.verdict(decision.grades, decision.empty_output, decision.flaws)
    return replace(
        decision,
        disposition=own.disposition,
        vetoed=own.vetoed,
        reasons=own.reasons,
        routes=routes_for(policy.rules, own, decision, decision.slices),
        override=None,
    )
