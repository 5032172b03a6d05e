"""Finds a case in the log, and gathers its decisions, prompts and definitions."""

from dataclasses import dataclass
from functools import cached_property

from ..graders.loading import logged_masker
from ..graders.masking import Masker
from ..graders.spec import GraderSpec
from ..schemas.erasures import is_erased
from ..schemas.errors import UserError
from ..schemas.records import Case, Decision, Definition, Grade, JudgeRequest
from ..schemas.topics import Topic
from ..streams.log import LastDecisions, Log, records_of

_KEYS_LISTED_MAX = 10


@dataclass
class History:
    # Every revision, oldest first.
    decisions: list[Decision]
    # Unmasked. None once retention or an erasure has removed it; so can requests be missing.
    case: Case | None
    # By (grader, version).
    requests: dict[tuple[str, str], JudgeRequest]
    # By (name, digest).
    definitions: dict[tuple[str, str], Definition]

    def __post_init__(self) -> None:
        if self.case and is_erased(self.case):
            self.case, self.requests = None, {}

    @property
    def decision(self) -> Decision:
        return self.decisions[-1]

    def spec_of(self, grade: Grade) -> GraderSpec | None:
        """The logged description of the grade's grader, unless retention has removed it."""
        logged = self.definitions.get((grade.grader, grade.version))
        return logged and GraderSpec.from_definition(logged)

    @cached_property
    def masker(self) -> Masker:
        return logged_masker(self.definitions.values())


async def decided_case(log: Log, wanted: str) -> tuple[History, LastDecisions]:
    """The one case that a person means to override, label or export."""
    ends = await log.ends(Topic.DISPOSITIONS)
    found = await find_cases(log, wanted, prefer_standing=True)
    if len(found) > 1:
        keys = ", ".join(list(found)[:_KEYS_LISTED_MAX])
        raise UserError(
            f'{len(found)} different cases have the id "{wanted}". Name one by its key: '
            f'{keys}. "vetoline explain" shows each.'
        )
    (history,) = await decided_histories(log, wanted, found)
    ((case_key, partition),) = found.items()
    return history, LastDecisions({case_key: history.decision}, partition, ends[partition])


async def decided_histories(log: Log, wanted: str, found: dict[str, int]) -> list[History]:
    """Those of the cases that `find_cases` found which have a decision. There must be one."""
    histories = [await _history_of(log, *place) for place in found.items()]
    if decided := [history for history in histories if history.decisions]:
        return decided
    where = "on Kafka" if log.host == "kafka" else "in this run of the store"
    cure = "It may still be open, or be unreadable, expired or left out by sampling."
    if log.host == "store" and (runs := (await find_cases(log.across_runs(), wanted)).values()):
        cure = f"Run {max(runs)} has one: add --run {max(runs)}."
    raise UserError(f'There is no decision for "{wanted}" {where}. {cure}')


async def find_cases(log: Log, wanted: str, *, prefer_standing: bool = False) -> dict[str, int]:
    """The partition of each matching case, by case key. Undecided cases are found too.

    With `prefer_standing`, a case is left out if the one that replaced it matches too.
    """
    matches = [
        (decision.case_key, partition, decision.replaces)
        async for entries in log.read(Topic.DISPOSITIONS, containing=wanted)
        for partition, _, decision in entries
        if wanted in (decision.case_id, decision.case_key, decision.id)
    ]
    # A decision holds its case's id masked, so such an id is found only among the raw cases.
    matches = matches or [
        (case.case_key, partition, case.replaces)
        async for entries in log.read(Topic.CASES, containing=wanted)
        for partition, _, case in entries
        if wanted in (case.id, case.case_key)
    ]
    replaced = {key for *_, key in matches} if prefer_standing else ()
    return {key: partition for key, partition, _ in matches if key not in replaced}


async def _history_of(log: Log, case_key: str, partition: int) -> History:
    found = {}
    for topic in (Topic.DISPOSITIONS, Topic.CASES, Topic.JUDGE_REQUESTS):
        records = await records_of(log, topic, case_key, [partition])
        found[topic] = [record for record in records if record.case_key == case_key]
    # Not by revision, which starts again if a case comes back after its decisions have expired.
    revisions = {(one.grades_offset, one.revision): one for one in found[Topic.DISPOSITIONS]}
    return History(
        decisions=[revisions[number] for number in sorted(revisions)],
        case=next(iter(found[Topic.CASES]), None),
        requests={(r.grader, r.version): r for r in found[Topic.JUDGE_REQUESTS]},
        definitions={(d.name, d.digest): d for d in await records_of(log, Topic.POLICIES)},
    )
