"""Withdraws a review that labels have settled, or opens it again, since no revision does so."""

from collections.abc import Callable, Collection, Sequence, Set
from contextlib import aclosing, closing
from pathlib import Path

from msgspec.structs import replace

from ..analytics.model import ReadModel, model_of
from ..analytics.profiles import Profile
from ..policy.policy import Policy
from ..policy.routes import AUDIT, review_of
from ..schemas.jsontext import digest
from ..schemas.labels import DISPOSITION, Label
from ..schemas.records import Decision, Review
from ..schemas.topics import Topic
from ..streams.log import Log


def settled_routes(case: Profile) -> set[str]:
    """The routes on which the case no longer waits for a person."""
    routes = (one.route for one in case.routings)
    return {route for route in routes if (not case.is_blinded if route == AUDIT else case.agreed)}


def reviews_after(
    labels: Sequence[Label], decision: Decision, policy: Policy, before: Set[str], after: Set[str]
) -> list[Review]:
    """`before` and `after` are the settled routes. Any writer gives the same records."""
    reviews = [
        review_of(policy, decision, route, "withdraw" if route in after else "open")
        for route in sorted(before ^ after)
    ]
    # Receivers drop an id that they have had, and the revision's own id opened the review.
    return [replace(one, id=digest([one.id, *(label.id for label in labels)])) for one in reviews]


async def follow_labels(log: Log, folder: Path, is_ours: Callable[[], object]) -> None:
    """On Kafka, labels also come from Label Studio and from clients, which write no reviews.

    Only what `reviews` lacks is written, so the labels can all be read again after a restart.
    """
    withdrawals = _Withdrawals(log)
    with closing(await model_of(log, folder)) as model:
        async with aclosing(log.read(Topic.LABELS, follow=True)) as reading:
            while is_ours():
                entries = await anext(reading)
                if keys := {x.case_key for _, _, x in entries if x.criterion == DISPOSITION}:
                    async with model.updated(log, pending=False):
                        await withdrawals.update(model, keys)


class _Withdrawals:
    def __init__(self, log: Log) -> None:
        self._log = log
        # Each subject whose last record in `reviews` is a withdrawal.
        self._withdrawn: set[tuple[str, str]] = set()
        self._read_to: dict[int, int] = {}

    async def update(self, model: ReadModel, case_keys: Collection[str]) -> None:
        await self._read_reviews()
        for case in filter(None, map(model.case, case_keys)):
            last, routes = case.decision, (one.route for one in case.profile.routings)
            before = {x for x in routes if _subject(case.case_key, last.id, x) in self._withdrawn}
            if before == (after := settled_routes(case.profile)):
                continue
            place = last.partition, last.offsets[-1]
            decision = await self._log.record_at(Topic.DISPOSITIONS, *place)
            # Retention may have removed either.
            if decision and (policy := model.deployments.policies.get(decision.policy.digest)):
                due = reviews_after(model.labels(case.case_key), decision, policy, before, after)
                await self._log.append(Topic.REVIEWS, due)

    async def _read_reviews(self) -> None:
        async for entries in self._log.read(Topic.REVIEWS, start=dict(self._read_to)):
            for partition, offset, review in entries:
                self._read_to[partition] = offset + 1
                subject = _subject(review.case_key, review.decision_id, review.route)
                if review.action == "withdraw":
                    self._withdrawn.add(subject)
                else:
                    self._withdrawn.discard(subject)


def _subject(case_key: str, decision_id: str, route: str) -> tuple[str, str]:
    """An audit is of a case, whatever its revision. Any other review is of one decision."""
    return case_key if route == AUDIT else decision_id, route
