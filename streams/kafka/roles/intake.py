"""The `intake` role: outputs to `cases` or `spans`, `overrides` to `grades` and `labels`, and
`feedback` to `masked-feedback`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import partial
from typing import Any

from ....graders.masking import Masker
from ....policy.contract import Contract
from ....readers.reading import Found
from ....schemas import jsontext, times
from ....schemas.errors import Unreadable, did_you_mean, quoted
from ....schemas.feedback import Feedback, make_feedback
from ....schemas.labels import DISPOSITION, Label
from ....schemas.overrides import read_override_or_label
from ....schemas.records import Case, DeadLetter, Override, Skipped
from ....schemas.spans import Span
from ....schemas.times import Timestamp
from ....schemas.topics import Topic
from ...log import records_of
from ...schema_registry import SchemaRegistry
from ...stages.intake import sample
from ...totals import tallies_of
from ..assignments import KafkaRecord, RecordBatch
from ..cluster import once_reachable
from ..reading import TopicReader
from ..starts import set_start_offsets
from ..topics import partitions_of
from .base import Context, Role
from .checks import logged_key
from .large import LargeCases, in_thread

log = logging.getLogger(__name__)

_TOPICS = {
    Skipped: Topic.TOTALS,
    Span: Topic.SPANS,
    Override: Topic.GRADES,
    Label: Topic.LABELS,
    Feedback: Topic.MASKED_FEEDBACK,
}


class Intake(Role):
    name = "intake"
    topics = (Topic.OUTPUTS, Topic.OVERRIDES, Topic.FEEDBACK)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        options = context.options
        self._contract = options.contract()
        self._overrides_name = context.publisher.cluster.name(Topic.OVERRIDES)
        self._feedback_name = context.publisher.cluster.name(Topic.FEEDBACK)
        self._id_masker: Masker | None = None
        registry = SchemaRegistry(options.schema_registry) if options.schema_registry else None
        self._reader = TopicReader(options.mapping, registry)
        self._criteria = {DISPOSITION, *(spec.name for spec in self._contract.specs)}
        self._large = LargeCases(self._take_in, context.spawn)

    @classmethod
    def groups(cls, context: Context) -> list[Role]:
        return [cls(context), *(UsersTopic(context, name) for name in context.options.topics)]

    async def handle(self, batches: list[RecordBatch]) -> None:
        now = times.now()
        read: list[Found | Skipped | Override | Label | Feedback] = []
        skipped: Counter[str] = Counter()
        for batch in batches:
            if batch.assignment.topic_name == self._overrides_name:
                read += [await self._override(raw, now) for raw in batch.records]
            elif batch.assignment.topic_name == self._feedback_name:
                read += [await self._feedback(raw, now) for raw in batch.records]
            else:
                read += await self._reader.read(batch.records, now, skipped)
        by_kind: defaultdict[type, list[Any]] = defaultdict(list)
        for found in read:
            by_kind[type(found)].append(found)
        for kind, topic in _TOPICS.items():
            await self.publish(topic, by_kind[kind])
        await self.publish_dead_letters(by_kind[DeadLetter])
        self.context.notices.skipped(skipped)
        await self._large.handle(by_kind[Case], batches)

    async def _take_in(self, cases: list[Case], are_large: bool) -> None:
        await take_in(self.context, self._contract, cases, are_large=are_large)

    async def _override(self, raw: KafkaRecord, now: Timestamp) -> Override | Label | DeadLetter:
        try:
            sent = read_override_or_label(raw.value, now, self._contract.masker.value)
            if isinstance(sent, Label):
                await self._require_known(sent.criterion)
            return sent
        except Unreadable as problem:
            return self.letter_of(problem, raw)

    async def _feedback(self, raw: KafkaRecord, now: Timestamp) -> Feedback | DeadLetter:
        masker = self._contract.masker
        self._id_masker = self._id_masker or masker.keyed(await logged_key(self.context))
        try:
            fields = jsontext.parse_record(raw.value)
            return make_feedback(fields, now, masker.value, self._id_masker.value)
        except Unreadable as problem:
            # A stage of its own, since the gate takes intake's letters for lost outputs.
            return self.letter_of(problem, raw, stage=Topic.FEEDBACK.value)

    async def _require_known(self, criterion: str) -> None:
        """A label may be about a case that other graders decided, so the log's names count too."""
        if criterion not in self._criteria:
            logged = await once_reachable(partial(records_of, self.context.log, Topic.POLICIES))
            self._criteria |= {one.name for one in logged if one.kind == "grader"}
        if criterion not in self._criteria:
            known = sorted(self._criteria)
            near = did_you_mean(criterion, known)
            problem = f'"criterion" names no grader.{near} Use one of {quoted(known)}'
            raise Unreadable("bad_label", problem)


async def take_in(
    context: Context,
    contract: Contract,
    offered: list[Case],
    inherited: Mapping[str, float] = {},
    *,
    are_large: bool,
) -> list[Case]:
    """Publishes the cases that sampling keeps, and a count of the rest. Returns those kept."""
    screening = sample(contract, offered, inherited)
    cases = await (in_thread(screening) if are_large else screening)
    kept = {case.case_key for case in cases}
    left_out = [case.case_key for case in offered if case.case_key not in kept]
    await context.publisher.publish(Topic.CASES, cases)
    tallies = tallies_of(left_out, contract.policy.ref, times.now())
    await context.publisher.publish(Topic.TOTALS, tallies)
    context.counts["cases", "taken"] += len(cases)
    context.counts["outputs", "screened"] += len(left_out)
    return cases


class UsersTopic(Intake):
    """A group of its own, so that neither its backlog nor its registry holds up the rest."""

    def __init__(self, context: Context, topic_name: str) -> None:
        super().__init__(context)
        self.name = f"{Intake.name}.{topic_name}"
        self._topic_name = topic_name

    def topic_names(self) -> list[str]:
        return [self._topic_name]

    async def start(self) -> None:
        """By default at the topic's end: its history could cost days of judge calls at once."""
        context, name = self.context, self._topic_name
        group = f"{context.log.cluster.prefix}.{self.name}"
        count, history = await partitions_of(context.log.cluster, name), context.options.from_start
        left_out = await set_start_offsets(
            context.log, context.publisher, group, name, count, history=history
        )
        if left_out:
            log.info("Attached %s, without --from-start. Records left out: %d.", name, left_out)
