"""Grades incomplete cases again. On Kafka the workers decide them; on a store, this process."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from ..analytics.deployments import Deployments
from ..analytics.model import current_model
from ..graders.panel import Panel
from ..policy.contract import Contract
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
# Past a case's timeout, for the resolver to say so.
_GRACE_S = 20

AskJudges = Callable[[list[JudgeRequest]], Awaitable[list[JudgeGrade]]]


@dataclass
class Retried:
    incomplete: int = 0
    retried: int = 0
    # Those of them whose missing grader is no longer deployed, and that are graded afresh.
    regraded: int = 0
    # The retried cases' new dispositions, and how many got none in time.
    dispositions: Counter[str] = field(default_factory=Counter)
    unanswered: int = 0
    # The rest: only checks are missing, and err again; their graders have changed; or retention
    # has removed the case or its policy.
    erred_again: int = 0
    other_graders: int = 0
    out_of_reach: int = 0

    def as_document(self) -> Document:
        if not self.incomplete:
            return Document("retry", "No case is incomplete.")
        headline = f"Retried {self.retried:,} of {counted(self.incomplete, 'incomplete case')}."
        is_all = self.retried == self.incomplete and not self.unanswered
        document = outcome_document(headline, self.retried, self.dispositions, is_all)
        if self.regraded:
            document.notes.append(
                f"{counted(self.regraded, 'case')} lacked a grader that is no longer deployed, and "
                "went to the present graders and policy."
            )
        if self.dispositions["incomplete"]:
            document.warnings.append(
                "--list shows what is still missing. If a judge was renamed or removed, finish "
                "that deployment and retry."
            )
        if self.unanswered:
            document.warnings.append(
                f"{counted(self.unanswered, 'case')} got no revision in time. Are workers running?"
            )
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
    elif cases and is_all:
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
    deployments = Deployments.of(logged)
    policies = deployments.policies
    known = {(one.name, one.digest) for one in logged}
    unlogged = {
        (one.name, one.digest): one
        for one in contract.definitions(times.now())
        if one.kind == "grader" and (one.name, one.digest) not in known
    }
    done = Retried()
    panel = Panel(contract.graders, contract.masker)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(contract.close)
        stack.push_async_callback(panel.close)
        ask_judges = _local_judges(log, contract, panel)
        ends = await log.ends(Topic.DISPOSITIONS)
        last = LastDecisions({}, *max(ends.items()))
        # By case key, where the revision that the workers are to replace has its cause.
        awaited: dict[str, int] = {}
        work = await _retriable(log, folder, contract, deployments, scope, done)
        for batch in batched(work, _BATCH_CASES):
            stranded = {one.case_key: case for one, case in batch if _is_stranded(one, deployments)}
            if stranded:
                await log.append(Topic.CASES, list(stranded.values()))
            some = [pair for pair in batch if pair[0].case_key not in stranded]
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
            if log.is_live:
                sent = {*stranded, *(plan.case_key for plan in checked.plans)}
                awaited |= {d.case_key: d.grades_offset for d, _ in batch if d.case_key in sent}
            done.regraded += len(stranded)
            done.retried += len(checked.plans) + len(stranded)
            done.erred_again += len(some) - len(checked.plans)
            progress(done.dispositions.total())
    if awaited:
        patience_s = _GRACE_S + max(one.rules.timeout_seconds for one in policies.values())
        await _await_revisions(log, ends, awaited, patience_s, done, progress)
    return done


def _is_stranded(decision: Decision, deployments: Deployments) -> bool:
    """Whether no worker has its missing grader any more, so that only the new ones can finish it.

    A store's run has one contract, so this is never true there.
    """
    current = deployments.current
    return current is not None and not set(decision.missing) <= dict(current[1]).keys()


async def _await_revisions(
    log: Log,
    start: Mapping[int, int],
    awaited: dict[str, int],
    patience_s: float,
    done: Retried,
    progress: Callable[[int], None],
) -> None:
    """Count each case's next revision. Give up when none has come for `patience_s`."""
    reading = log.read(Topic.DISPOSITIONS, start=start, follow=True)
    with suppress(TimeoutError):
        async with aclosing(reading), asyncio.timeout(patience_s) as timeout:
            while awaited:
                for _, _, one in await anext(reading):
                    if one.grades_offset > awaited.get(one.case_key, one.grades_offset):
                        del awaited[one.case_key]
                        done.dispositions[one.disposition] += 1
                        timeout.reschedule(asyncio.get_running_loop().time() + patience_s)
                progress(done.dispositions.total())
    done.unanswered = len(awaited)


async def _retriable(
    log: Log, folder: Path, contract: Contract, known: Deployments, scope: Scope, done: Retried
) -> Iterator[tuple[Decision, Case]]:
    """Each decision that can be retried, with its case. The others are counted in `done`."""
    waiting, work = DiskMap(Decision), DiskMap(tuple[Decision, Case])
    async for decisions in _incomplete(log, folder, scope):
        fit = [d for d in decisions if _is_stranded(d, known) or can_retry(contract, d)]
        waiting.put((d.case_key, d) for d in fit if d.policy.digest in known.policies)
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
    return work.values()


def _local_judges(log: Log, contract: Contract, panel: Panel) -> AskJudges:
    """A store has no workers, so its judges are called from here."""
    store = log.store if isinstance(log, StoreLog) else None
    capped = store_panel(contract, panel, store) if store else panel

    async def ask(requests: list[JudgeRequest]) -> list[JudgeGrade]:
        if not (store and requests):
            return []
        panel.require_keys()
        return await asyncio.gather(
            *(judged(capped, store, panel.answer_key(r), r) for r in requests)
        )

    return ask
