"""Grades incomplete cases again. On Kafka the workers finish them; on a store, this process."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path

from ..analytics.model import current_model
from ..graders.panel import Panel
from ..policy.contract import Contract
from ..policy.logged import logged_policies
from ..policy.policy import Policy
from ..reporting.document import Condition, Document, TextTable
from ..reporting.wording import counted
from ..schemas import times
from ..schemas.erasures import is_erased
from ..schemas.records import DISPOSITIONS, Case, Decision, JudgeGrade, JudgeRequest
from ..schemas.times import Timestamp
from ..schemas.topics import Topic
from ..streams.batching import batched
from ..streams.embedded.cap import store_panel
from ..streams.embedded.engine import judged
from ..streams.embedded.log import StoreLog
from ..streams.log import LastDecisions, Log, records_of
from .retry_plans import can_retry, retry_plans
from .scope import Scope
from .scratch import DiskMap

_BATCH_CASES = 256

AskJudges = Callable[[list[JudgeRequest]], Awaitable[list[JudgeGrade]]]


@dataclass
class Retried:
    incomplete: int = 0
    retried: int = 0
    # The retried cases' new dispositions. On Kafka they are not known yet.
    dispositions: Counter[str] = field(default_factory=Counter)
    # The rest: only checks are missing, and err again; their graders have changed; or retention
    # has removed the case or its policy.
    erred_again: int = 0
    other_graders: int = 0
    out_of_reach: int = 0

    def as_document(self) -> Document:
        if not self.incomplete:
            return Document("retry", "No case is incomplete.")
        headline = f"Retried {self.retried:,} of {counted(self.incomplete, 'incomplete case')}."
        is_all = self.retried == self.incomplete
        document = outcome_document(headline, self.retried, self.dispositions, is_all)
        if self.erred_again:
            document.warnings.append(
                f"A check erred again on {counted(self.erred_again, 'case')}; --list shows which. "
                "Mend the check, or else override the case."
            )
        if self.other_graders:
            document.warnings.append(
                f"{counted(self.other_graders, 'case')} had other graders than these. "
                "Name the files of that time with --graders and --policy."
            )
        if self.out_of_reach:
            lost = counted(self.out_of_reach, "case")
            document.warnings.append(f"Retention or an erasure has put {lost} out of reach.")
        return document


def outcome_document(headline: str, cases: int, now: Counter[str], is_all: bool) -> Document:
    """What became of the cases of a retry. `is_all` says that it left nothing out."""
    document = Document("retry", headline)
    if now:
        rows = [[disposition, f"{now[disposition]:,}"] for disposition in DISPOSITIONS]
        document.tables.append(TextTable("", ["Now", ">Cases"], rows))
    elif cases:
        document.notes.append("The workers decide them. To see that: vetoline tail dispositions")
    if now["incomplete"] or not is_all:
        document.checks.append(Condition("retry", "incomplete", "not everything was mended"))
    return document


@dataclass(frozen=True)
class IncompleteCase:
    case_id: str
    case_key: str
    decided_at: Timestamp
    # The code of each grader's error.
    missing: dict[str, str | None]


@dataclass
class IncompleteCases:
    incomplete: list[IncompleteCase]

    def as_document(self) -> Document:
        rows = [
            [c.case_id, c.decided_at, ", ".join(f"{n} ({code})" for n, code in c.missing.items())]
            for c in self.incomplete
        ]
        table = TextTable("", ["Case", "Decided", "Missing"], rows)
        return Document("retry", f"{counted(len(rows), 'incomplete case')}.", tables=[table])


async def list_incomplete(log: Log, folder: Path, scope: Scope) -> IncompleteCases:
    cases = []
    async for decisions in _incomplete(log, folder, scope):
        for one in decisions:
            missing = {g.grader: g.evidence.get("code") for g in one.grades if g.status == "error"}
            cases.append(IncompleteCase(one.case_id, one.case_key, one.decided_at, missing))
    return IncompleteCases(cases)


async def _incomplete(log: Log, folder: Path, scope: Scope) -> AsyncGenerator[list[Decision]]:
    """The last decisions that are incomplete. The read model knows where in the log they are."""
    offsets: dict[int, set[int]] = defaultdict(set)
    async with current_model(log, folder) as model:
        incomplete = model.cases().having(lambda profile: profile.disposition == "incomplete")
        after = None
        while numbers := incomplete.numbers(_BATCH_CASES, after):
            for case in model.numbered(numbers):
                if scope.has_case(case.case_key):
                    offsets[case.decision.partition].add(case.decision.offsets[-1])
            after = numbers[-1]
    start = {partition: min(own) for partition, own in offsets.items()}
    async for entries in log.read(Topic.DISPOSITIONS, partitions=[*start], start=start):
        found = (entry.record for entry in entries if entry.offset in offsets[entry.partition])
        yield [one for one in found if one.disposition == "incomplete" and scope.has(one)]


async def retry(
    log: Log,
    folder: Path,
    contract: Contract,
    scope: Scope,
    progress: Callable[[int], None] = lambda _: None,
) -> Retried:
    """`log` is Kafka, or one run of a store. `folder` holds its read model."""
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
        ask_judges = await stack.enter_async_context(_local_judges(log, contract))
        last = LastDecisions({}, *max((await log.ends(Topic.DISPOSITIONS)).items()))
        work = stack.enter_context(closing(DiskMap(tuple[Decision, Case])))
        await _gather(log, folder, contract, policies, scope, work, done)
        for some, _ in batched(work.values(), _BATCH_CASES):
            checked = await retry_plans(contract, policies, some, times.now())
            used = {(g.grader, g.version) for plan in checked.plans for g in plan.grades}
            grades = await ask_judges(checked.requests)
            await log.append(Topic.POLICIES, [unlogged.pop(k) for k in sorted(used & {*unlogged})])
            # A revision that someone else has made meanwhile, such as an override, stands.
            last.by_key = {decision.case_key: decision for decision, _ in some} | last.by_key
            # Plans first: a judge's grade must never reach the resolver ahead of its plan.
            made = await log.revise([*checked.plans, *grades], last)
            await log.append(Topic.JUDGE_REQUESTS, checked.requests)
            for decision, _ in some:
                del last.by_key[decision.case_key]
            done.dispositions.update({one.case_key: one.disposition for one in made}.values())
            done.retried += len(checked.plans)
            done.erred_again += len(some) - len(checked.plans)
            progress(done.retried)
    return done


async def _gather(
    log: Log,
    folder: Path,
    contract: Contract,
    policies: Mapping[str, Policy],
    scope: Scope,
    work: DiskMap[tuple[Decision, Case]],
    done: Retried,
) -> None:
    """Put each decision that can be retried in `work`, with its case."""
    with closing(DiskMap(Decision)) as waiting:
        async for decisions in _incomplete(log, folder, scope):
            fit = [one for one in decisions if can_retry(contract, one)]
            waiting.put((one.case_key, one) for one in fit if one.policy.digest in policies)
            done.incomplete += len(decisions)
            done.other_graders += len(decisions) - len(fit)
        if len(waiting):
            async for entries in log.read(
                Topic.CASES, partitions=scope.partitions, containing=scope.only_key
            ):
                whole = (entry.record for entry in reversed(entries) if not is_erased(entry.record))
                cases = {case.case_key: case for case in whole}
                work.put((key, (last, cases[key])) for key, last in waiting.pop(cases).items())
    done.out_of_reach = done.incomplete - done.other_graders - len(work)


@asynccontextmanager
async def _local_judges(log: Log, contract: Contract) -> AsyncIterator[AskJudges]:
    """A store has no workers, so its judges are called from here."""
    panel = Panel(contract.graders, contract.masker)
    store = log.store if isinstance(log, StoreLog) else None
    capped = store_panel(contract, panel, store) if store else panel

    async def ask(requests: list[JudgeRequest]) -> list[JudgeGrade]:
        if not (store and requests):
            return []
        panel.require_keys()
        return await asyncio.gather(
            *(judged(capped, store, panel.answer_key(r), r) for r in requests)
        )

    try:
        yield ask
    finally:
        await panel.close()
