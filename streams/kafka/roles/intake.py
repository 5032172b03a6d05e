"""The `intake` role: `outputs` to `cases`, and `overrides` to `grades` and `labels`."""

import msgspec

from ....schemas import codec, times
from ....schemas.cases import dead_letter, make_case
from ....schemas.errors import Unreadable
from ....schemas.labels import Label
from ....schemas.overrides import read_override_or_label
from ....schemas.readers import read_message
from ....schemas.records import Case, DeadLetter, Output, Override, Tally
from ....schemas.times import Timestamp
from ....schemas.topics import Topic
from ...stages.intake import sample
from ..lanes import Batch, KafkaRecord, position_of
from .base import Context, Role


class Intake(Role):
    name = "intake"
    topics = (Topic.OUTPUTS, Topic.OVERRIDES)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._contract = context.options.contract()
        self._overrides_name = context.publisher.cluster.name(Topic.OVERRIDES)

    async def handle(self, batches: list[Batch]) -> None:
        now = times.now()
        cases: list[Case] = []
        overrides: list[Override] = []
        labels: list[Label] = []
        letters: list[DeadLetter] = []
        tallies: list[Tally] = []
        for batch in batches:
            read = [found for raw in batch.records for found in self._read(raw, now)]
            overrides += (found for found in read if isinstance(found, Override))
            labels += (found for found in read if isinstance(found, Label))
            letters += (found for found in read if isinstance(found, DeadLetter))
            offered = [found for found in read if isinstance(found, Case)]
            kept = await sample(self._contract, offered)
            cases += kept
            if screened := len(offered) - len(kept):
                span = f"{position_of(batch.records[0])}-{batch.end}"
                policy = self._contract.policy.ref
                tallies.append(Tally(id=span, policy=policy, screened=screened, at=now))
        await self.publish(Topic.CASES, cases)
        await self.publish(Topic.GRADES, overrides)
        await self.publish(Topic.LABELS, labels)
        await self.publish(Topic.TOTALS, tallies)
        await self.bury(letters)
        self.context.counts["cases", "taken"] += len(cases)
        for batch in batches:
            batch.finish()

    def _read(self, raw: KafkaRecord, now: Timestamp) -> list[Case | Override | Label | DeadLetter]:
        data, position = raw.value or b"", position_of(raw)
        try:
            if raw.topic == self._overrides_name:
                return [read_override_or_label(data, now, self._contract.masker.value)]
            if not data.startswith(codec.MARKER):
                return [*read_message(data, position, now, self.context.options.mapping)]
            output = codec.decode(data)
            if not isinstance(output, Output):
                raise Unreadable("wrong_record", "an Avro record on outputs must be an Output")
            return [make_case(msgspec.structs.asdict(output), position, now)]
        except Unreadable as problem:
            return [dead_letter(problem, data, position, self.name, now)]
