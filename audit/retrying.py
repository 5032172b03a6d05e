"""Grades incomplete cases again. On Kafka the workers finish them; on a store, this process."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from typing import Protocol

from ..graders.panel import Panel
from ..policy.contract import Contract
from ..policy.policy import Policy
from ..policy.resolver import Resolver
from ..schemas import times
from ..schemas.records import Case, Decision, Definition
from ..schemas.topics import Topic
from ..streams.batching import batched
from ..streams.current import current_decisions
from ..streams.embedded.engine import judged
from ..streams.embedded.store import StoreLog
from ..streams.log import Log, records_of
from ..streams.scratch import Shelf
from ..streams.stages.cap import store_panel
from ..streams.stages.checks import Checked
from .logged import logged_policies
from .retry_plans import can_retry, retry_plans
from .scope import Scope
from .writing import appender

_BATCH_CASES = 256


@dataclass
class Retried:
    incomplete: int = 0
    retried: int = 0
    # What became of those. On Kafka that is not known yet.
    dispositions: Counter[str] = field(default_factory=Counter)
    # The rest: only checks are missing, and err again; their graders have changed; or retention
    # has removed the case or its policy.
    erred_again: int = 0
    other_graders: int = 0
    out_of_reach: int = 0


async def incomplete_decisions(log: Log, scope: Scope) -> AsyncGenerator[list[Decision]]:
    async for decisions in current_decisions(log):
        yield [one for one in decisions if one.disposition == "incomplete" and scope.has(one)]


async def retry(
    log: Log, contract: Contract, scope: Scope, progress: Callable[[int], None] = lambda _: None
) -> Retried:
    """`log` is Kafka, or one run of a store."""
    logged = await records_of(log, Topic.POLICIES)
    policies = logged_policies(logged).by_digest
    known = {(one.name, one.digest) for one in logged}
    unlogged = {
        (one.name, one.digest): one
        for one in contract.definitions(times.now())
        if one.kind == "grader" and (one.name, one.digest) not in known
    }
    done = Retried()
    async with AsyncExitStack() as stack:
        stack.push_async_callback(contract.close)
        finish = await stack.enter_async_context(_finisher(log, contract, policies))
        work = stack.enter_context(closing(Shelf(tuple[Decision, Case])))
        await _gather(log, contract, policies, scope, work, done)
        for some, _ in batched(work.values(), _BATCH_CASES):
            checked = await retry_plans(contract, policies, some, times.now())
            used = {(g.grader, g.version) for plan in checked.plans for g in plan.grades}
            definitions = [unlogged.pop(key) for key in sorted(used & unlogged.keys())]
            made = await finish(definitions, checked, {last.case_key: last for last, _ in some})
            done.dispositions.update({one.case_key: one.disposition for one in made}.values())
            done.retried += len(checked.plans)
            done.erred_again += len(some) - len(checked.plans)
            progress(done.retried)
    return done


async def _gather(
    log: Log,
    contract: Contract,
    policies: Mapping[str, Policy],
    scope: Scope,
    work: Shelf[tuple[Decision, Case]],
    done: Retried,
) -> None:
    """Put each decision that can be retried on the shelf, with its case."""
    with closing(Shelf(Decision)) as waiting:
        async for decisions in incomplete_decisions(log, scope):
            fit = [one for one in decisions if can_retry(contract, one)]
            waiting.put((one.case_key, one) for one in fit if one.policy.digest in policies)
            done.incomplete += len(decisions)
            done.other_graders += len(decisions) - len(fit)
        if len(waiting):
            async for entries in log.read(
                Topic.CASES, partitions=scope.partitions, containing=scope.needle
            ):
                cases = {entry.record.case_key: entry.record for entry in reversed(entries)}
                work.put((key, (last, cases[key])) for key, last in waiting.take(cases).items())
    done.out_of_reach = done.incomplete - done.other_graders - len(work)


class _Finish(Protocol):
    async def __call__(
        self, definitions: list[Definition], checked: Checked, decided: dict[str, Decision]
    ) -> list[Decision]:
        """Puts the plans in the log. Returns the revisions that they gave, where it waits."""
        ...


@asynccontextmanager
async def _finisher(
    log: Log, contract: Contract, policies: Mapping[str, Policy]
) -> AsyncIterator[_Finish]:
    if isinstance(log, StoreLog):
        panel = Panel(contract.graders, contract.masker)
        try:
            yield _InStore(log, contract, policies, panel)
        finally:
            await panel.close()
        return
    async with appender(log) as append:

        async def to_workers(
            definitions: list[Definition], checked: Checked, decided: dict[str, Decision]
        ) -> list[Decision]:
            await append(0, Topic.POLICIES, definitions)
            # Plans first: a judge's grade must never reach the resolver ahead of its plan.
            await append(0, Topic.GRADES, checked.plans)
            await append(0, Topic.JUDGE_REQUESTS, checked.requests)
            return []

        yield to_workers


class _InStore:
    def __init__(
        self, log: StoreLog, contract: Contract, policies: Mapping[str, Policy], panel: Panel
    ) -> None:
        assert log.run is not None
        self._store, self._run, self._policies = log.store, log.run, policies
        self._panel, self._judges = panel, store_panel(contract, panel, log.store)
        # Revisions that others make meanwhile, as an override does.
        self._revised: dict[str, Decision] = {}
        self._read_to = log.store.end(log.run, Topic.DISPOSITIONS)

    async def __call__(
        self, definitions: list[Definition], checked: Checked, decided: dict[str, Decision]
    ) -> list[Decision]:
        store, run = self._store, self._run
        if checked.requests:
            self._panel.require_keys()
        asking = (judged(self._judges, store, request) for request in checked.requests)
        grades = [*checked.plans, *await asyncio.gather(*asking)]
        with store.transaction():
            self._note_revisions()
            first = store.append(run, Topic.GRADES, grades)
            resolved = Resolver(self._policies).fold(
                enumerate(grades, first), decided | self._revised
            )
            store.append(run, Topic.POLICIES, definitions)
            store.append(run, Topic.JUDGE_REQUESTS, checked.requests)
            store.append(run, Topic.DISPOSITIONS, resolved.decisions)
            store.append(run, Topic.REVIEWS, resolved.reviews)
            self._read_to += len(resolved.decisions)
        return resolved.decisions

    def _note_revisions(self) -> None:
        end = self._store.end(self._run, Topic.DISPOSITIONS)
        while page := self._store.page(self._run, Topic.DISPOSITIONS, self._read_to, end):
            self._revised |= {e.record.case_key: e.record for e in page if e.record.supersedes}
            self._read_to = page[-1].offset + 1
