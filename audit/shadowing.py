"""Shadow runs: what another policy would have made of the logged grades. Nothing is routed."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field

from ..graders.spec import AFTER_VETO, GraderSpec
from ..policy.contract import ContractSpec
from ..policy.decisions import decide
from ..reporting.document import Document, TextTable
from ..reporting.wording import counted
from ..schemas.errors import UserError
from ..schemas.jsontext import digest
from ..schemas.records import Decision, Grade, PolicyRef, Reason
from ..schemas.shadows import Shadow
from ..schemas.topics import Topic
from ..streams.log import Log
from ..streams.repeats import Repeats
from .scope import EVERYTHING, Scope
from .scratch import DiskMap, DiskSet

# The reason of a shadow that needs a grade which the case never got.
NOT_GRADED = "not_graded"


def shadow_of(contract: ContractSpec, decision: Decision) -> Shadow:
    """Decide the case again under `contract`. Its override still wins, except over a new veto."""
    policy = contract.policy
    grades, ungraded = _grades_for(contract, decision)
    now = decide(policy, decision, grades, decision, decision.override, decision.decided_at, 0)
    disposition = now.disposition
    reasons = [
        Reason(NOT_GRADED, reason.clause, reason.grader)
        if reason.grader in ungraded and reason.clause == "requiredGraders"
        else reason
        for reason in now.reasons
    ]
    # An optional grader's error is passed over, but its grade could have failed the case.
    could_fail = [name for name in ungraded if policy.rules.severities[name] != "info"]
    if could_fail and disposition == "pass" and not now.override:
        disposition = "incomplete"
        reasons = [Reason(NOT_GRADED, "severity", name) for name in could_fail]
    return Shadow(
        id=digest([decision.id, policy.ref.id, now.id, disposition]),
        case_id=decision.case_id,
        case_key=decision.case_key,
        decision_id=decision.id,
        revision=decision.revision,
        was=decision.disposition,
        now=disposition,
        vetoed=now.vetoed,
        reasons=reasons,
        policy=policy.ref,
        was_vetoed=decision.vetoed,
        missing=now.missing,
        at=decision.decided_at,
    )


def differs(shadow: Shadow) -> bool:
    return (shadow.was, shadow.was_vetoed) != (shadow.now, shadow.vetoed)


def change_in(shadow: Shadow) -> tuple[str, str, str]:
    """In words: what the case was, what it would be, and why."""
    was = shadow.was + ", vetoed" * shadow.was_vetoed
    now = shadow.now + ", vetoed" * shadow.vetoed
    reason = shadow.reasons[0]
    return was, now, f"{reason.grader}: {reason.code}" if reason.grader else reason.code


@dataclass
class ShadowRun:
    policy: PolicyRef
    is_recorded: bool
    # These two are of each case's last revision. The differences are by case key.
    checked: int = 0
    differences: dict[str, Shadow] = field(default_factory=dict)
    # Records that the log did not have yet.
    recorded: int = 0
    # By grader: the decisions whose grade is of another version than the contract has.
    other_versions: Counter[str] = field(default_factory=Counter)

    def as_json(self) -> dict[str, object]:
        counts = {"checked": self.checked, "recorded": self.recorded}
        return {**counts, "differences": list(self.differences.values()), "policy": self.policy}

    def as_document(self) -> Document:
        shadows = list(self.differences.values())
        changed = f"{len(shadows):,} of {counted(self.checked, 'case')}"
        examples = {change_in(shadow): shadow.case_id for shadow in reversed(shadows)}
        changes = Counter(map(change_in, shadows)).most_common()
        rows = [[*change, f"{count:,}", examples[change]] for change, count in changes]
        headers = ["Was", "Would be", "Reason", ">Cases", "Example"]
        added = f"Added {counted(self.recorded, 'record')} to shadows. Nothing was routed."
        return Document(
            "replay",
            f"{self.policy.id} would have decided {changed} otherwise.",
            tables=[TextTable("", headers, rows, whole=True)],
            notes=[
                added if self.is_recorded else "An archive is only read, so this is not recorded."
            ],
            warnings=[
                f"{grader}: {counted(count, 'grade')} of another version stood in for this one."
                for grader, count in self.other_versions.items()
            ],
        )


async def shadow_run(
    log: Log,
    contract: ContractSpec,
    scope: Scope = EVERYTHING,
    *,
    follow_until: asyncio.Event | None = None,
    on_difference: Callable[[Shadow], None] = lambda _: None,
) -> ShadowRun:
    """Record a shadow of each decision in scope. With `follow_until`, also of those to come."""
    if follow_until and log.is_archive:
        raise UserError("An archive does not grow, so leave out --follow.")
    run, repeats = ShadowRun(contract.policy.ref, not log.is_archive), Repeats()
    versions = {grader.name: grader.version for grader in contract.specs}
    reading = log.read(
        Topic.DISPOSITIONS,
        partitions=scope.partitions,
        containing=scope.only_key,
        follow=bool(follow_until),
    )
    logged, counted_keys = DiskSet(), DiskSet()
    async for shadows in _recorded(log, run.policy.digest):
        for shadow in shadows:
            logged.add(shadow.id)
    async with aclosing(reading):
        async for entries in reading:
            unrepeated = (entry.record for entry in repeats.dropped_from(entries))
            decisions = [d for d in unrepeated if scope.has(d) and not d.sentinel]
            shadows = [shadow_of(contract, d) for d in decisions if not d.replaced_by]
            if run.is_recorded and (new := [one for one in shadows if one.id not in logged]):
                # A store's batch is of one run.
                await log.append(Topic.SHADOWS, new, run=entries[0].partition)
                run.recorded += len(new)
            for shadow in shadows:
                counted_keys.add(shadow.case_key)
                run.differences.pop(shadow.case_key, None)
                if differs(shadow):
                    run.differences[shadow.case_key] = shadow
                    on_difference(shadow)
            # A late span has replaced these, and a turn counts only once.
            for case_key in (d.case_key for d in decisions if d.replaced_by):
                counted_keys.discard(case_key)
                run.differences.pop(case_key, None)
            grades = (grade for decision in decisions for grade in decision.grades)
            run.other_versions.update(
                g.grader for g in grades if versions.get(g.grader, g.version) != g.version
            )
            if follow_until and follow_until.is_set():
                break
    run.checked = len(counted_keys)
    return run


async def shadow_policies(log: Log) -> list[PolicyRef]:
    """The policies that have been shadowed. The one that was recorded last comes last."""
    found: dict[PolicyRef, None] = {}
    async for entries in log.read(Topic.SHADOWS):
        for _, _, shadow in entries:
            found[shadow.policy] = found.pop(shadow.policy, None)
    return list(found)


async def shadow_results(log: Log, policy_digest: str) -> AsyncGenerator[Shadow]:
    """For each case that still counts, the shadow of the last revision that was shadowed."""
    latest = DiskMap(Shadow)
    async for shadows in _recorded(log, policy_digest):
        newest = latest.get([shadow.case_key for shadow in shadows])
        for shadow in shadows:
            if shadow.revision >= newest.get(shadow.case_key, shadow).revision:
                newest[shadow.case_key] = shadow
        latest.put(newest.items())
    async for entries in log.read(Topic.DISPOSITIONS):
        latest.pop([entry.record.case_key for entry in entries if entry.record.replaced_by])
    for shadow in latest.values():
        yield shadow


async def _recorded(log: Log, policy_digest: str) -> AsyncGenerator[list[Shadow]]:
    async for entries in log.read(Topic.SHADOWS, containing=policy_digest):
        yield [entry.record for entry in entries if entry.record.policy.digest == policy_digest]


def _grades_for(contract: ContractSpec, decision: Decision) -> tuple[list[Grade], list[str]]:
    """A grade for each of the contract's graders, and the names of those that it had to make up."""
    logged = {grade.grader: grade for grade in decision.grades}
    usable = {
        grader.name: grade
        for grader in contract.specs
        if (grade := logged.get(grader.name)) and _is_usable(grade, grader)
    }
    if len(usable) == len(contract.specs):
        return list(usable.values()), []
    # After a check's veto this policy would not have called the judges either.
    checks = [usable[s.name] for s in contract.specs if s.name in usable and not s.is_judge]
    is_vetoed = contract.policy.vetoes(checks)
    grades, ungraded = [], []
    for grader in contract.specs:
        if grader.name in usable:
            grades.append(usable[grader.name])
            continue
        skipped = is_vetoed and grader.is_judge
        status, label = ("skipped", AFTER_VETO) if skipped else ("error", None)
        severity = grader.severity
        grades.append(Grade(grader.name, grader.version, status, label, None, severity, {}))
        ungraded += [] if skipped else [grader.name]
    return grades, ungraded


def _is_usable(grade: Grade, grader: GraderSpec) -> bool:
    """Whether a logged grade can be used. One of another version can, if its label still exists."""
    if grade.label == AFTER_VETO:
        return False
    return grade.version == grader.version or grade.label in (None, *grader.outcomes)
