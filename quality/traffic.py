"""A candidate's cases as they stand at one moment: each once, decided or not."""

from collections.abc import AsyncGenerator
from contextlib import closing

from msgspec.structs import replace

from ..analytics.candidate import Candidate
from ..audit.letters import open_letters
from ..schemas import times
from ..schemas.records import Case, DeadLetter, Decision
from ..schemas.times import Timestamp
from ..schemas.topics import Topic
from ..streams.batching import batched
from ..streams.current import current_decisions
from ..streams.log import Log
from ..streams.scratch import Shelf
from .deployments import Deployments, versions_in

_BATCH_CASES = 1000


async def cases_of(
    log: Log, candidate: Candidate, deployments: Deployments
) -> AsyncGenerator[list[Decision | Case]]:
    """The decisions, and then the pending cases, without their text.

    On Kafka a candidate can repeat an output of an earlier one. That has no decision of its own,
    so the earlier decision is given, under the repeat's slices and time.
    """
    # In this order, so that a case taken in meanwhile is pending and never missed.
    ends = await log.ends(Topic.DISPOSITIONS)
    now = times.now()
    with closing(Shelf(Case)) as taken_in:
        # A store never holds a case without its decision.
        if log.host == "kafka":
            await _shelve(log, candidate, deployments, taken_in)
        has_cases = len(taken_in) > 0
        async for decisions in current_decisions(log, ends):
            cases = taken_in.take([one.case_key for one in decisions]) if has_cases else {}
            found: list[Decision | Case] = []
            for decision in decisions:
                case = cases.get(decision.case_key)
                if case and _is_graded_again(case, decision, deployments):
                    found.append(case)
                elif candidate.has(decision):
                    found.append(_at(now, decision, deployments))
                elif case:
                    repeat = replace(decision, slices=case.slices, received_at=case.received_at)
                    found.append(_at(now, repeat, deployments))
            yield found
        for pending, _ in batched(taken_in.values(), _BATCH_CASES):
            yield list(pending)


async def dead_letters_of(log: Log, candidate: Candidate) -> AsyncGenerator[list[DeadLetter]]:
    """They have a time but no slices."""
    async for letters in open_letters(log):
        yield [letter for letter in letters if candidate.has_time(letter.at)]


def is_lost_output(letter: DeadLetter) -> bool:
    """As opposed to an override that was refused, or a delivery that failed."""
    topic = letter.position.rsplit(":", 2)[0]
    return letter.stage in ("intake", "checks") and not topic.endswith(f".{Topic.OVERRIDES}")


async def _shelve(
    log: Log, candidate: Candidate, deployments: Deployments, shelf: Shelf[Case]
) -> None:
    ends = await log.ends(Topic.CASES)
    async for entries in log.read(Topic.CASES):
        cases = (
            _as_published(case, deployments)
            for partition, offset, case in entries
            if offset < ends[partition]
            and not case.sentinel
            and candidate.has_time(case.received_at)
        )
        shelf.put((case.case_key, case) for case in cases if candidate.has(case))


def _as_published(case: Case, deployments: Deployments) -> Case:
    """With its slices and conversation masked as in its decision, and with nothing else raw."""
    slices, conversation_id = deployments.masker.value([case.slices, case.conversation_id])
    return Case(
        id="",
        case_key=case.case_key,
        item={},
        sample={},
        slices=slices,
        conversation_id=conversation_id,
        received_at=case.received_at,
        probability=case.probability,
    )


def _is_graded_again(case: Case, decision: Decision, deployments: Deployments) -> bool:
    """Whether it came again under the current contract, which has not decided it yet."""
    is_later = case.received_at > max(decision.received_at, deployments.switched_at)
    return is_later and versions_in(decision) != deployments.current


def _at(now: Timestamp, decision: Decision, deployments: Deployments) -> Decision:
    """An override ends on time even where no resolver is running to say so."""
    expires_at = decision.override and decision.override.expires_at
    if not expires_at or expires_at > now:
        return decision
    own = deployments.policy_of(decision).verdict(
        decision.grades, decision.empty_output, decision.flaws
    )
    return replace(
        decision, disposition=own.disposition, vetoed=own.vetoed, reasons=own.reasons, override=None
    )
