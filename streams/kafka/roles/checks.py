"""The `checks` role: `cases` to plans on `grades`, and to `judge-requests`."""

import time
from collections.abc import Collection
from contextlib import suppress

from aiokafka.errors import KafkaError

from ....schemas import jsontext, times
from ....schemas.cases import require_whole
from ....schemas.keys import MaskingKey, new_key
from ....schemas.records import Case, Definition
from ....schemas.times import Timestamp
from ....schemas.topics import Topic
from ...log import masking_key, records_of
from ...stages.checks import check_cases, replacements_in
from ..assignments import Assignment, KafkaRecord, RecordBatch
from ..cluster import BrokerAway, once_reachable
from .base import Context, Role
from .large import LargeCases, in_thread

# A worker joins its group within this time of logging its contract.
_JOIN_S = 60


class Checks(Role):
    name = "checks"
    topics = (Topic.CASES,)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._contract = context.options.contract()
        self._key: MaskingKey | None = None
        self._large = LargeCases(self._check, context.spawn)
        self._digests = _timeless(self._contract.definitions(times.now()))
        # It stands for the contract, so that the group's members show which are deployed.
        self.client_id = f"vetoline-{jsontext.digest(self._digests)[:12]}"
        self._assignments: set[Assignment] = set()
        self._looked_at = time.monotonic()

    async def start(self) -> None:
        """The resolver finds a plan's policy in the log, so it must be there before any plan."""
        logged = await once_reachable(lambda: records_of(self.context.log, Topic.POLICIES))
        if not self._is_last(logged):
            await self.publish(Topic.POLICIES, self._contract.definitions(times.now()))
        self._key = await logged_key(self.context)

    async def tick(self, assignments: Collection[Assignment]) -> None:
        """Look after each rebalance, and now and then for a worker that never joined."""
        is_rebalanced = bool(assignments) and set(assignments) != self._assignments
        if is_rebalanced or time.monotonic() > self._looked_at + _JOIN_S:
            self._assignments, self._looked_at = set(assignments), time.monotonic()
            older_than = "~" if is_rebalanced else times.after(times.now(), -_JOIN_S)
            self.context.spawn(self._become_current(older_than))

    async def _become_current(self, older_than: Timestamp) -> None:
        """Log this contract again if a later one, such as a canary's, has no worker any more."""
        with suppress(BrokerAway, KafkaError):
            logged = await records_of(self.context.log, Topic.POLICIES)
            if self._is_last(logged) or any(one.at >= older_than for one in logged[-1:]):
                return
            if await self.context.log.client_ids(self.name) == {self.client_id}:
                await self.publish(Topic.POLICIES, self._contract.definitions(times.now()))

    def _is_last(self, logged: list[Definition]) -> bool:
        """The last policy logged is the current one, and it follows its own graders."""
        return _timeless(logged[-len(self._digests) :]) == self._digests

    def require_usable(self, record: Case, raw: KafkaRecord) -> None:
        require_whole(record)

    async def handle(self, batches: list[RecordBatch]) -> None:
        cases = [case for batch in batches for _, case in await self.decode(batch, Topic.CASES)]
        await self._large.handle(cases, batches)

    async def _check(self, cases: list[Case], are_large: bool) -> None:
        checking = check_cases(self._contract, cases, times.now(), key=self._key)
        plans, requests = await (in_thread(checking) if are_large else checking)
        # Plans first: a judge's grade must never reach the resolver ahead of its plan.
        await self.publish(Topic.GRADES, [*plans, *replacements_in(plans)])
        await self.publish(Topic.JUDGE_REQUESTS, requests)
        self.context.counts["cases", "checked"] += len(cases)

    async def stop(self) -> None:
        await self._contract.close()


async def logged_key(context: Context) -> MaskingKey | None:
    """Made on first use. If several workers make one at once, they all take the first."""
    if key := await once_reachable(lambda: masking_key(context.log)):
        return key
    await context.publisher.publish(Topic.KEYS, [new_key()])
    return await once_reachable(lambda: masking_key(context.log))


def _timeless(definitions: list[Definition]) -> list[str]:
    """Workers have one contract wherever each keeps its files."""
    return [jsontext.digest([x.name, x.digest, x.body | {"origin": None}]) for x in definitions]
