"""Shadow runs: what another policy would have made of the logged grades. Nothing is routed."""

from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from contextlib import AsyncExitStack, aclosing, closing
from dataclasses import dataclass, field

from ..graders.spec import AFTER_VETO, GraderSpec
from ..policy.contract import ContractSpec
from ..policy.decisions import decide
from ..schemas.jsontext import digest
from ..schemas.records import Decision, Grade, PolicyRef, Reason
from ..schemas.shadows import Shadow
from ..schemas.topics import Topic
from ..streams.current import Repeats
from ..streams.log import Log
from ..streams.scratch import Shelf
from .scope import EVERYTHING, Scope

# The reason of a shadow that needs a grade which the case never got.
NOT_GRADED = "not_graded"


def shadow_of(contract: ContractSpec, decision: Decision) -> Shadow:
    """An override stands here as it does live: over all but a new veto."""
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


@dataclass
class ShadowRun:
    """`checked` and `differences` are of each case's last revision."""

    checked: int = 0
    differences: dict[str, Shadow] = field(default_factory=dict)
    # Records that the log did not have yet.
    recorded: int = 0
    # By grader: the decisions whose grade is of another version than the contract has.
    other_versions: Counter[str] = field(default_factory=Counter)

    async def run(
        self, log: Log, contract: ContractSpec, scope: Scope = EVERYTHING, *, follow: bool = False
    ) -> AsyncGenerator[list[Shadow]]:
        """Yields each batch once it is in the log. An archive is only read."""
        versions = {grader.name: grader.version for grader in contract.specs}
        async with AsyncExitStack() as stack:
            logged = stack.enter_context(closing(Shelf(bool)))
            met = stack.enter_context(closing(Shelf(bool)))
            async for shadows in _recorded(log, contract.policy.ref.digest):
                logged.put((shadow.id, True) for shadow in shadows)
            repeats = Repeats()
            reading = log.read(
                Topic.DISPOSITIONS,
                partitions=scope.partitions,
                containing=scope.needle,
                follow=follow,
            )
            async for entries in await stack.enter_async_context(aclosing(reading)):
                entries = [e for e in repeats.dropped_from(entries) if scope.has(e.record)]
                entries = [entry for entry in entries if not entry.record.sentinel]
                shadows = [shadow_of(contract, entry.record) for entry in entries]
                known = logged.get([shadow.id for shadow in shadows])
                new = [shadow for shadow in shadows if shadow.id not in known]
                if new and not log.is_archive:
                    # A store's batch is of one run.
                    await log.append(Topic.SHADOWS, new, run=entries[0].partition)
                    self.recorded += len(new)
                self._count(shadows, met)
                self.other_versions.update(
                    grade.grader
                    for entry in entries
                    for grade in entry.record.grades
                    if versions.get(grade.grader, grade.version) != grade.version
                )
                yield shadows

    def _count(self, shadows: Sequence[Shadow], met: Shelf[bool]) -> None:
        keys = {shadow.case_key for shadow in shadows}
        self.checked += len(keys) - len(met.get(keys))
        met.put((key, True) for key in keys)
        for shadow in shadows:
            self.differences.pop(shadow.case_key, None)
            if differs(shadow):
                self.differences[shadow.case_key] = shadow


async def shadow_policies(log: Log) -> list[PolicyRef]:
    """The policies that have been shadowed. The one that was recorded last comes last."""
    found: dict[PolicyRef, None] = {}
    async for entries in log.read(Topic.SHADOWS):
        for _, _, shadow in entries:
            found[shadow.policy] = found.pop(shadow.policy, None)
    return list(found)


async def shadow_results(log: Log, policy_digest: str) -> AsyncGenerator[Shadow]:
    """One for each case: the shadow of the last revision that this policy was run on."""
    with closing(Shelf(Shadow)) as latest:
        async for shadows in _recorded(log, policy_digest):
            standing = latest.get([shadow.case_key for shadow in shadows])
            for shadow in shadows:
                if shadow.revision >= standing.get(shadow.case_key, shadow).revision:
                    standing[shadow.case_key] = shadow
            latest.put(standing.items())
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
        if (grade := logged.get(grader.name)) and _stands_for(grade, grader)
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


def _stands_for(grade: Grade, grader: GraderSpec) -> bool:
    """Another version's grade does, unless it has a label that the policy's rules cannot name."""
    if grade.label == AFTER_VETO:
        return False
    return grade.version == grader.version or grade.label in (None, *grader.outcomes)
