"""A store as a `Log`. It has no workers, so whoever writes to it also does their work."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Mapping, Sequence
from contextlib import aclosing, closing
from typing import TYPE_CHECKING

from ...schemas import times
from ...schemas.errors import UserError
from ...schemas.records import Case, Decision, GradesRecord, Override, Record
from ...schemas.topics import Topic
from ..log import Entry, Host, LastDecisions, Log, records_of
from .revising import revise
from .seen import Seen
from .store import NO_RUN, OF_NO_RUN, Store

if TYPE_CHECKING:
    from ...policy.contract import Contract

_FOLLOW_INTERVAL_S = 0.1


class StoreLog(Log):
    """One run of a store as a `Log`; with no run named, all of them."""

    host: Host = "store"
    is_archive = False

    def __init__(self, store: Store, run: int | None) -> None:
        self.store = store
        self.run = run

    def across_runs(self) -> "StoreLog":
        return StoreLog(self.store, None)

    def is_finished(self) -> bool:
        return all(run.finished_at for run in self.store.runs() if self.run in (None, run.number))

    async def identity(self) -> str:
        return self.store.runs()[0].started_at

    async def starts(self, topic: Topic) -> dict[int, int]:
        return {run: self.store.start(run, topic) for run in await self.ends(topic)}

    async def ends(self, topic: Topic) -> dict[int, int]:
        if topic in OF_NO_RUN:
            return {NO_RUN: self.store.end(NO_RUN, topic)}
        runs = [run.number for run in self.store.runs()] if self.run is None else [self.run]
        return {run: self.store.end(run, topic) for run in runs}

    async def read(
        self,
        topic: Topic,
        *,
        partitions: Collection[int] | None = None,
        start: Mapping[int, int] | None = None,
        containing: str | None = None,
        follow: bool = False,
    ) -> AsyncGenerator[list[Entry]]:
        positions = dict(start or {})
        while True:
            for run, end in (await self.ends(topic)).items():
                if partitions is not None and run not in partitions:
                    continue
                while page := self.store.page(run, topic, positions.get(run, 0), end, containing):
                    positions[run] = page[-1].offset + 1
                    yield page
                    await asyncio.sleep(0)
                positions[run] = max(end, positions.get(run, 0))
            if not follow:
                return
            yield []
            await asyncio.sleep(_FOLLOW_INTERVAL_S)

    async def append(self, topic: Topic, records: Sequence[Record], run: int | None = None) -> None:
        with self.store.transaction():
            if topic in OF_NO_RUN:
                self.store.append(NO_RUN, topic, records)
            else:
                self.store.append(run or self.run or self.store.runs()[-1].number, topic, records)

    async def revise(self, records: Sequence[GradesRecord], last: LastDecisions) -> list[Decision]:
        with self.store.transaction():
            return revise(self.store, records, last)

    async def overrides(self) -> list[Override]:
        return list(self.store.all_of_kind(Topic.GRADES, Override))

    async def submit(
        self, cases: Iterable[Case], contract: Callable[[], "Contract"]
    ) -> Counter[str]:
        from .engine import Engine

        engine = Engine(await self._as_logged(contract()), self.store)
        engine.run = self.run
        dispositions: Counter[str] = Counter()
        with closing(Seen()) as seen:
            # The run may have a case already, and would then hold two first revisions of it.
            async for entries in self.read(Topic.CASES):
                seen.sift([entry.record for entry in entries])
            fresh = (case for case in cases if seen.sift([case]).fresh)
            async with aclosing(engine.grade(fresh)) as batches:
                async for batch in batches:
                    dispositions.update(decision.disposition for decision in batch.decisions)
        return dispositions

    async def _as_logged(self, contract: "Contract") -> "Contract":
        """The contract, if more cases can join the run under it."""
        if not self.is_finished():
            raise UserError(
                f"Run {self.run} has not finished. Wait for it, or grade its files again."
            )
        logged = {(one.name, one.digest) for one in await records_of(self, Topic.POLICIES)}
        if any((one.name, one.digest) not in logged for one in contract.definitions(times.now())):
            raise UserError(
                f"Run {self.run} was graded with other graders or another policy. "
                "Name its files with --graders and --policy."
            )
        return contract
