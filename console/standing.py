"""Where a case stands for reviewers: its queues, and the tags by which it is found and counted.

The audit's blindness rests on this module. A sealed case has no tag that tells of its verdict,
so no filter, count or chart can give that away.
"""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from ..policy.policy import Policy
from ..policy.queues import answered, marks_on, queues_of
from ..policy.routes import AUDIT, reviews_for
from ..schemas.labels import Label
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
        routes = [place.route for place in self.places]
        waiting = queues_of(routes, self.vetoed, self.labelled, self.agreed)
        return [place for place in self.places if place.route in waiting]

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
    labelled, agreed = answered(history, decision_id, decided.disposition, decided.vetoed)
    marks = marks_on(history, (name for name, status in decided.grades if status == "fail"))
    return replace(decided, labelled=labelled, agreed=agreed, marks=tuple(sorted(marks)))
