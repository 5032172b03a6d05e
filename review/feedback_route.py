"""Writes the route `feedback` to `reviews`, since no revision puts a case on it.

The read model knows which cases belong there, and `reviews` which were put there. Writing the
difference is right in any order of cases, feedback and labels, and after any crash.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Set
from contextlib import aclosing, closing
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from ..analytics.case_set import IndexedCase
from ..analytics.model import ReadModel, current_model, model_of
from ..policy.routes import FEEDBACK, review_of
from ..schemas import times
from ..schemas.erasures import is_erased
from ..schemas.jsontext import JsonObject, digest
from ..schemas.records import Case, Review
from ..schemas.topics import Topic
from ..streams.log import Log
from ..streams.stages.checks import excerpt_of

_INTERVAL_S = 2
# A case reaches `cases` after it is received, but the broker's clock may be behind the worker's.
_CLOCK_SLACK_MS = 5000
_WRITTEN_AT_ONCE = 1000


async def follow_feedback(log: Log, folder: Path, is_ours: Callable[[], object]) -> None:
    """Keep the route up to date on Kafka, for as long as `is_ours` says that this worker should."""
    while not await _has_feedback(log):
        await asyncio.sleep(_INTERVAL_S)
    with closing(await model_of(log, folder)) as model:
        route, seen = await _Route.of(log), None
        while is_ours():
            async with model.updated(log, pending=False):
                if seen != (seen := model.extents):
                    await route.update(model)
            await asyncio.sleep(_INTERVAL_S)


async def update_feedback_route(log: Log, folder: Path) -> None:
    """A store has no workers, so the commands that write or read its `reviews` call this."""
    if not (log.is_live or log.is_archive) and await _has_feedback(log):
        async with current_model(log, folder) as model:
            await (await _Route.of(log)).update(model)


async def _has_feedback(log: Log) -> bool:
    return any((await log.ends(Topic.MASKED_FEEDBACK)).values())


class _Route:
    def __init__(self, log: Log) -> None:
        self._log = log
        # The id of each open review, by its case's key.
        self._open: dict[str, str] = {}

    @classmethod
    async def of(cls, log: Log) -> Self:
        route = cls(log)
        async for entries in log.read(Topic.REVIEWS, containing=FEEDBACK):
            route._note([review for _, _, review in entries if review.route == FEEDBACK])
        return route

    async def update(self, model: ReadModel) -> None:
        routed = model.cases().having(lambda profile: profile.is_routed_to(FEEDBACK)).case_keys()
        changed = sorted(routed ^ self._open.keys())
        for first in range(0, len(changed), _WRITTEN_AT_ONCE):
            keys = changed[first : first + _WRITTEN_AT_ONCE]
            # Retention may have removed a case since its review was opened.
            cases = [case for key in keys if (case := model.case(key))]
            reviews = [review async for review in self._reviews(model, cases)]
            await self._log.append(Topic.REVIEWS, reviews)
            for key in keys:
                self._open.pop(key, None)
            self._note(reviews)

    def _note(self, reviews: list[Review]) -> None:
        for review in reviews:
            if review.action == "open":
                self._open[review.case_key] = review.id
            else:
                self._open.pop(review.case_key, None)

    async def _reviews(self, model: ReadModel, cases: list[IndexedCase]) -> AsyncIterator[Review]:
        """Withdraws those of the cases that are open, and opens the others."""
        deployments, opening = model.deployments, defaultdict(dict)
        for case in cases:
            partition, offset = case.decision.partition, case.decision.offsets[-1]
            if not (decision := await self._log.record_at(Topic.DISPOSITIONS, partition, offset)):
                continue
            if opened := self._open.get(case.case_key):
                policy = deployments.policy(decision.policy.digest)
                review = review_of(policy, decision, FEEDBACK, "withdraw")
                yield replace(review, id=digest([opened, "withdraw"]))
            elif decision.disposition == "pass":
                since_ms = times.epoch_ms(decision.received_at) - _CLOCK_SLACK_MS
                start = await self._log.offset_at(Topic.CASES, partition, since_ms)
                # The cases that are read from one place are read in one pass.
                opening[partition, start][case.case_key] = decision
        for (partition, start), decisions in opening.items():
            raw = await self._raw_cases(partition, start, decisions.keys())
            for key, decision in decisions.items():
                policy = deployments.policy(decision.policy.digest)
                review, given = review_of(policy, decision, FEEDBACK, "open"), model.feedback(key)
                shown: JsonObject = excerpt_of(raw[key], deployments.masker) if key in raw else {}
                shown["feedback"] = [
                    {"name": one.name, "value": one.value, "comment": one.comment} for one in given
                ]
                # One revision can be opened again, and receivers drop an id that they have had.
                review_id = digest([review.id, max((one.at for one in given), default="")])
                yield replace(review, id=review_id, case={} if is_erased(decision) else shown)

    async def _raw_cases(self, partition: int, start: int, wanted: Set[str]) -> dict[str, Case]:
        """A pass has no excerpt, so its review is quoted from the case itself."""
        found = {}
        only = next(iter(wanted)) if len(wanted) == 1 else None
        for first in dict.fromkeys((start, 0)):
            reading = self._log.read(
                Topic.CASES, partitions=[partition], start={partition: first}, containing=only
            )
            async with aclosing(reading):
                async for entries in reading:
                    found |= {x.case_key: x for _, _, x in entries if x.case_key in wanted}
                    if len(found) == len(wanted):
                        return found
        return found
