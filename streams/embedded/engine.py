"""The embedded engine: the stages in one process, over a store, streaming their input.

A batch is written in one transaction once it is decided, so a store never holds half a case.
A judge's answer is kept the moment it arrives, so a run that is killed loses none.
"""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...graders.panel import Panel
from ...policy.contract import Contract
from ...policy.resolver import Resolver
from ...schemas import times
from ...schemas.records import Attempt, Case, DeadLetter, Decision, JudgeGrade, JudgeRequest, Tally
from ...schemas.topics import Topic
from ..batching import Encoded, batched
from ..stages.checks import Checked, check_cases
from ..stages.intake import sample
from ..stages.judges import Grading, judge
from ..totals import unseen_in
from .cap import store_panel
from .revising import renew_objections, standing_overrides
from .seen import ReusedId, Seen
from .store import FILE_NAME, Store

_BATCH_CASES = 512
# Small, so that progress shows while slow judges work.
_JUDGED_BATCH_CASES = 32
# Batches finish in order. This many may wait behind a slow one before reading pauses.
_WINDOW_CASES = 1024
_WINDOW_BYTES = 32 * 1024 * 1024


@dataclass
class ReaderState:
    """What the reader of a run's input keeps up to date as it goes."""

    skipped: Counter[str] = field(default_factory=Counter)
    place: str = ""

    def reach(self, place: str) -> None:
        self.place = place


@dataclass
class Batch:
    """A stretch of the input, and what became of it."""

    cases: list[Case] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    # Where each case that was read is in the input.
    places: list[str] = field(default_factory=list)
    # One for each case, in input order.
    decisions: list[Decision] = field(default_factory=list)
    repeats: int = 0
    reused_ids: list[ReusedId] = field(default_factory=list)
    # Screened by the vetoing checks, and then left out by sampling.
    screened: int = 0
    size_bytes: int = 0


def note_attempt(folder: Path) -> None:
    """Call it before anything that can fail, so that the last run cannot pass for the next."""
    if (folder / FILE_NAME).is_file():
        with closing(Store(folder)) as store, store.transaction():
            for run in store.runs()[-1:]:
                store.append(run.number, Topic.TOTALS, [Attempt(times.now())])


async def judged(judges: Grading, store: Store, key: str, request: JudgeRequest) -> JudgeGrade:
    """The request's grade, which is safe in the store by then."""
    graded = await judge(judges, store, key, request)
    try:
        # Answers that arrive together share a commit.
        await asyncio.sleep(0)
    finally:
        store.commit_answers()
    return graded


class Engine:
    """`testing` is for trying the graders themselves, as calibration does: it is not a run, so
    it samples nothing, skips no judge, is not capped, and keeps only the judges' answers."""

    def __init__(self, contract: Contract, store: Store, *, testing: bool = False) -> None:
        self._contract = contract
        self._store = store
        self._testing = testing
        self._panel = Panel(contract.graders, contract.masker)
        self._panel.require_keys()
        self._judges = self._panel if testing else store_panel(contract, self._panel, store)
        self._resolver = Resolver({contract.policy.ref.digest: contract.policy})
        self._seen = Seen()
        self._overrides = {} if testing else standing_overrides(store, times.now())
        self._key = store.masking_key()
        self.run: int | None = None

    async def grade(
        self, records: Iterable[Case | DeadLetter], reader: ReaderState | None = None
    ) -> AsyncGenerator[Batch]:
        reader = reader or ReaderState()
        window_cases = max(_WINDOW_CASES, 2 * self._panel.capacity) if self._contract.judges else 0
        window: deque[tuple[Batch, Checked, asyncio.Future[list[JudgeGrade]]]] = deque()
        try:
            for batch in self._batches(records, reader):
                if self.run is None and not self._testing:
                    self.run = self._begin_run()
                checked = await self._check(batch)
                window.append((batch, checked, self._ask(checked)))
                await asyncio.sleep(0)
                while window and (
                    window[0][2].done()
                    or sum(len(waiting.cases) for waiting, *_ in window) > window_cases
                    or sum(waiting.size_bytes for waiting, *_ in window) > _WINDOW_BYTES
                ):
                    yield await self._finish(*window.popleft())
            while window:
                yield await self._finish(*window.popleft())
            if self.run is not None:
                self._finish_run(self.run, reader.skipped)
        finally:
            asking = [grades for *_, grades in window]
            for grades in asking:
                grades.cancel()
            await asyncio.gather(*asking, return_exceptions=True)
            await self._panel.close()
            await self._contract.close()
            self._seen.close()

    def _batches(
        self, records: Iterable[Case | DeadLetter], reader: ReaderState
    ) -> Iterator[Batch]:
        places: deque[str] = deque()

        def with_places_noted() -> Iterator[Case | DeadLetter]:
            for record in records:
                if isinstance(record, Case):
                    places.append(reader.place)
                yield record

        count_max = _JUDGED_BATCH_CASES if self._contract.judges else _BATCH_CASES
        for some in batched(with_places_noted(), count_max):
            letters = [record for record in some if isinstance(record, DeadLetter)]
            cases: Any = [one for one in some if isinstance(one, Case)] if letters else some
            yield Batch(
                cases, letters, [places.popleft() for _ in cases], size_bytes=len(some.lines)
            )

    async def _check(self, batch: Batch) -> Checked:
        fresh, batch.reused_ids = self._seen.sift(batch.cases, batch.places)
        batch.cases, batch.repeats = fresh, len(batch.cases) - len(fresh)
        if not self._testing:
            kept = await sample(self._contract, batch.cases)
            batch.cases, batch.screened = kept, len(batch.cases) - len(kept)
        now = times.now()
        return await check_cases(
            self._contract, batch.cases, now, key=self._key, judge_vetoed=self._testing
        )

    def _ask(self, checked: Checked) -> asyncio.Future[list[JudgeGrade]]:
        keyed = ((self._panel.answer_key(request), request) for request in checked.requests)
        return asyncio.gather(*(judged(self._judges, self._store, *pair) for pair in keyed))

    async def _finish(
        self, batch: Batch, checked: Checked, asking: asyncio.Future[list[JudgeGrade]]
    ) -> Batch:
        grades = [*checked.plans, *await asking]
        if (run := self.run) is None:
            decisions = self._resolver.fold(enumerate(grades), {}).decisions
        else:
            with self._store.transaction():
                first = self._store.append(run, Topic.GRADES, grades)
                resolved = self._resolver.fold(enumerate(grades, first), {})
                decisions = Encoded(resolved.decisions)
                for topic, records in (
                    (Topic.CASES, batch.cases),
                    (Topic.JUDGE_REQUESTS, checked.requests),
                    (Topic.DISPOSITIONS, decisions),
                    (Topic.REVIEWS, resolved.reviews),
                    (Topic.DEAD_LETTERS, batch.dead_letters),
                    (Topic.TOTALS, self._tallies(run, batch)),
                ):
                    if records:
                        self._store.append(run, topic, records)
                if self._overrides:
                    renewed = renew_objections(self._store, run, self._overrides, decisions)
                    decisions = [*decisions, *renewed]
        if checked.requests or len(decisions) > len(batch.cases):
            by_key = {decision.case_key: decision for decision in decisions}
            decisions = [by_key[case.case_key] for case in batch.cases]
        batch.decisions = decisions
        return batch

    def _begin_run(self) -> int:
        """Once a batch has been read, so that a mistyped command hides no real run."""
        now = times.now()
        with self._store.transaction():
            run = self._store.begin_run(now)
            self._store.append(run, Topic.POLICIES, self._contract.definitions(now))
        return run

    def _finish_run(self, run: int, skipped: Counter[str]) -> None:
        now = times.now()
        with self._store.transaction():
            self._store.append(run, Topic.TOTALS, unseen_in(skipped, run, now))
            self._store.finish_run(run, now)

    def _tallies(self, run: int, batch: Batch) -> list[Tally]:
        if not batch.screened:
            return []
        tally_id = f"{run}:{self._store.end(run, Topic.TOTALS)}"
        policy = self._contract.policy.ref
        return [Tally(id=tally_id, policy=policy, screened=batch.screened, at=times.now())]
