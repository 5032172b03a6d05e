"""Where a case stands for reviewers: its queues, and the tags by which it is found and counted.

The audit's blindness rests on this module. A sealed case has no tag that tells of its verdict,
so no filter, count or chart can give that away.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ..policy.policy import Policy
from ..policy.routes import AUDIT, reviews_for
from ..schemas.labels import DISPOSITION, Label, standing
from ..schemas.records import Decision, Disposition

# What stands for a sealed case's disposition.
HIDDEN = "hidden"


class Tag(NamedTuple):
    kind: str
    value: str


EVERY_CASE = Tag("all", "")


class Place(Struct, frozen=True, array_like=True, gc=False):
    route: str
    priority: str | None
    owner: str | None


class Standing(Struct, frozen=True, array_like=True, gc=False):
    """Many cases stand alike, so this is hashable and what follows from it is cached."""

    disposition: Disposition
    vetoed: bool
    reasons: tuple[tuple[str, str | None], ...]
    grades: tuple[tuple[str, str], ...]
    slices: tuple[tuple[str, str], ...]
    places: tuple[Place, ...]
    sentinel: bool
    # Someone has given a verdict on the whole case; someone has given this revision's own.
    labelled: bool = False
    agreed: bool = False
    # Appeals and confirmed misses, each with its criterion.
    marks: tuple[tuple[str, str], ...] = ()

    @property
    def is_audited(self) -> bool:
        return any(place.route == AUDIT for place in self.places)

    @property
    def sealed(self) -> bool:
        return self.is_audited and not self.labelled

    @property
    def queues(self) -> list[Place]:
        """Another queue would betray a sealed verdict, but a veto cannot wait for its audit."""
        others_wait = self.agreed or (self.sealed and not self.vetoed)
        return [p for p in self.places if (self.sealed if p.route == AUDIT else not others_wait)]

    def is_hidden_in(self, queue: str | None) -> bool:
        return self.sealed and (queue == AUDIT or all(p.route != queue for p in self.queues))

    def tags(self) -> list[Tag]:
        if self.sentinel:
            return []
        common = [
            EVERY_CASE,
            *(Tag("queue", place.route) for place in self.queues),
            *(Tag("slice", f"{name}={value}") for name, value in self.slices),
        ]
        return [*common, *([Tag("disposition", HIDDEN)] if self.sealed else self.verdict_tags())]

    def verdict_tags(self) -> list[Tag]:
        tags = [
            Tag("disposition", self.disposition),
            *([Tag("vetoed", "yes")] if self.vetoed else []),
            *(Tag("reason", code) for code, _ in self.reasons),
            *(Tag("grader", f"{name}:{status}") for name, status in self.grades),
            *(Tag("mark", f"{name}:{mark}") for name, mark in self.marks),
            *(Tag("priority", place.priority) for place in self.queues if place.priority),
            *(Tag("owner", place.owner) for place in self.queues if place.owner),
        ]
        return list(dict.fromkeys(tags))


def standing_of(decision: Decision, policy: Policy | None, labels: Sequence[Label]) -> Standing:
    if policy and decision.routes:
        reviews = reviews_for(policy, decision, None)
        places = [Place(review.route, review.priority, review.owner) for review in reviews]
    else:
        places = [Place(route, None, None) for route in decision.routes]
    decided = Standing(
        decision.disposition,
        decision.vetoed,
        tuple([(reason.code, reason.grader) for reason in decision.reasons]),
        tuple([(grade.grader, grade.status) for grade in decision.grades]),
        tuple(decision.slices.items()),
        tuple(places),
        decision.sentinel,
    )
    return with_labels(decided, decision.id, labels) if labels else decided


def with_labels(decided: Standing, decision_id: str, history: Sequence[Label]) -> Standing:
    """While someone disagrees with a revision, it stays in its queues."""
    labels = standing(history)
    whole = [label for label in labels if label.criterion == DISPOSITION]
    on_this = {label.label for label in whole if label.decision_id == decision_id}
    marks = {(label.criterion, label.mark) for label in labels if label.mark}
    # An appeal against the whole case is one against each grader that failed it.
    if (DISPOSITION, "appeal") in marks:
        marks |= {(name, "appeal") for name, status in decided.grades if status == "fail"}
    return replace(
        decided,
        labelled=bool(whole),
        agreed=on_this == {agreeing_label(decided)},
        marks=tuple(sorted(marks)),
    )


def agreeing_label(verdict: Standing) -> str | None:
    """None where the policy has left the verdict open, so that there is nothing to agree with."""
    if verdict.disposition in ("pass", "fail"):
        return verdict.disposition
    return "fail" if verdict.vetoed and verdict.disposition == "incomplete" else None
