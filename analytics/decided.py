"""Streams the whole decisions of a set of cases, for questions that need more than counts."""

from collections.abc import AsyncIterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..schemas import times
from ..schemas.feedback import Feedback
from ..schemas.labels import Label
from ..schemas.records import Decision
from ..schemas.topics import Topic
from ..streams.log import Entry, Log
from .case_set import CaseSet
from .cases import facts_of, feedback_of, labels_of
from .model import ReadModel


class DecidedCase(NamedTuple):
    # Its last revision, as the read model counts it: an override that has expired is undone, and
    # an output that is selected by its repeat has the repeat's time and slices.
    decision: Decision
    # The history, oldest first.
    labels: Sequence[Label]
    feedback: Sequence[Feedback]


async def decided_cases(
    log: Log, model: ReadModel, cases: CaseSet
) -> AsyncIterator[list[DecidedCase]]:
    """Each case once, in batches, in the order of the log. Use it while the model is locked."""
    async for entries in log.read(Topic.DISPOSITIONS):
        yield _among(entries, model, cases)


def _among(entries: Sequence[Entry], model: ReadModel, cases: CaseSet) -> list[DecidedCase]:
    numbered = model.numbers_of({entry.record.case_key for entry in entries})
    profiles = cases.among([number for number, _ in numbered])
    numbers = {key: number for number, key in numbered if number in profiles}
    facts = facts_of(model.cache.database, numbers)
    labels = labels_of(model.cache.database, facts)
    feedback = feedback_of(model.cache.database, facts)
    found = []
    for partition, offset, decision in entries:
        own = facts.get(key := decision.case_key)
        if not (own and (last := own.decision)):
            continue
        if (partition, offset) != (last.partition, last.offsets[-1]):
            continue
        profile = profiles[numbers[key]]
        has_expired = last.expires_at and last.expires_at <= times.now()
        if has_expired and profile.before_override is None:
            decision = replace(
                decision,
                disposition=profile.disposition,
                vetoed=profile.vetoed,
                reasons=list(profile.reasons),
                routes=[one.route for one in profile.routings],
                override=None,
            )
        for repeat in own.repeats.values():
            if repeat.number == numbers[key]:
                decision = replace(
                    decision,
                    received_at=repeat.received_at,
                    slices=repeat.slices,
                    conversation_id=repeat.conversation_id,
                    probability=repeat.probability,
                )
        found.append(DecidedCase(decision, labels.get(key, ()), feedback.get(key, ())))
    return found
