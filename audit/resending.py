"""Sends dead letters again. A letter is marked as resent only after it has been sent."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..graders.loading import logged_masker
from ..policy.contract import Contract
from ..readers import Mapping, read_message
from ..readers.confluent import unframed
from ..readers.reading import STAGE
from ..reporting.document import Document
from ..reporting.wording import counted
from ..review.sinks.base import Sink
from ..review.sinks.delivery import deliver
from ..review.sinks.loading import load_sinks
from ..schemas import codec, times
from ..schemas.cases import payload_of
from ..schemas.erasures import ERASED
from ..schemas.errors import Unreadable, UserError
from ..schemas.records import Case, DeadLetter
from ..schemas.resends import Resend
from ..schemas.spans import Span
from ..schemas.topics import Topic
from ..streams.kafka.log import KafkaLog
from ..streams.kafka.publisher import ProducerRecord
from ..streams.log import Log, records_of
from .retrying import outcome_document
from .scratch import DiskMap

_SINK_WAIT_MAX_S = 10
_EXAMPLES_MAX = 5


@dataclass
class Resent:
    sent: int = 0
    cases: int = 0
    # Those cases' dispositions. On Kafka they are not known yet.
    dispositions: Counter[str] = field(default_factory=Counter)
    # The letters that stay, and for the first few their position and why.
    left: int = 0
    examples: list[str] = field(default_factory=list)

    def leave(self, letter: DeadLetter, problem: Unreadable) -> None:
        self.left += 1
        if len(self.examples) < _EXAMPLES_MAX:
            self.examples.append(f"{letter.position}: {problem}")

    def as_document(self) -> Document:
        sent, cases = counted(self.sent, "dead letter"), counted(self.cases, "case")
        headline = f"Sent {sent} again, with {cases}."
        document = outcome_document(headline, self.cases, self.dispositions, not self.left)
        if self.left:
            document.warnings = [
                f"{counted(self.left, 'dead letter')} cannot be sent again:",
                *(f"  {example}" for example in self.examples),
                "Mend them at their source, and close them with --dismiss-as OWNER.",
            ]
        return document


async def resend(
    log: Log,
    letters: AsyncIterator[DeadLetter],
    mapping: Mapping,
    contract: Callable[[], Contract],
    sinks_file: Path | None = None,
) -> Resent:
    """`log` is Kafka, or one run of a store. Only a store needs the contract."""
    masker = logged_masker(await records_of(log, Topic.POLICIES))
    done, cases, marks, sinks = Resent(), DiskMap(Case), [], []
    async with AsyncExitStack() as stack:
        kafka = log if isinstance(log, KafkaLog) else None
        if kafka and sinks_file:
            for sink in (sinks := load_sinks(sinks_file)):
                stack.push_async_callback(sink.close)
                await sink.start(kafka)
        async for letter in letters:
            try:
                if letter.payload == ERASED:
                    raise Unreadable(letter.cause, "it was erased: dismiss it")
                if kafka and await _forward(kafka, letter, sinks):
                    # At once, so that a sink which then goes away is not sent it twice.
                    await log.append(Topic.RESENDS, [_mark(letter, [])])
                else:
                    read = _cases_in(letter, mapping)
                    cases.put((case.case_key, case) for case in read)
                    marks.append(_mark(letter, read))
                done.sent += 1
            except Unreadable as problem:
                done.leave(letter, problem)
        if len(cases):
            done.dispositions = await log.submit(cases.values(), contract)
            done.cases = len(cases) if kafka else done.dispositions.total()
    await log.append(Topic.RESENDS, marks)
    done.examples = masker.value(done.examples)
    return done


def _cases_in(letter: DeadLetter, mapping: Mapping) -> list[Case]:
    """Read the letter again, or raise `Unreadable`."""
    if letter.stage != STAGE or letter.cut or not letter.payload:
        raise Unreadable(letter.cause, letter.message)
    results = read_message(payload_of(letter), letter.position, times.now(), mapping)
    for result in results:
        if isinstance(result, Span):
            raise Unreadable(letter.cause, "it is a part of a trace: send the whole trace again")
        if isinstance(result, DeadLetter):
            # The row of a sheet is no JSON, and its first message says what is wrong with it.
            clearer = letter if result.cause == "not_json" else result
            raise Unreadable(clearer.cause, clearer.message)
    return [result for result in results if isinstance(result, Case)]


def _mark(letter: DeadLetter, cases: Sequence[Case]) -> Resend:
    return Resend(letter_id=letter.id, case_keys=[one.case_key for one in cases], at=times.now())


async def _forward(log: KafkaLog, letter: DeadLetter, sinks: Sequence[Sink[Any]]) -> bool:
    """Send on unchanged what a sink refused, or an Avro record. False for an output in JSON."""
    name, data = letter.position.partition(":")[0], payload_of(letter)
    topic = next((one for one in Topic if log.cluster.name(one) == name), Topic.OUTPUTS)
    if letter.stage.startswith("sinks."):
        await _to_sink(log, letter, sinks)
    elif topic == Topic.OUTPUTS and letter.stage == STAGE:
        if letter.cut or not (data.startswith(codec.MARKER) or unframed(data, ())):
            return False
        # Intake has the schema registry. What it still cannot read is a new letter.
        await log.publisher.send(topic, [ProducerRecord(None, data)])
    elif letter.cause == "unknown_schema":
        await log.append(topic, [codec.decode_from(topic, data)])
    else:
        raise Unreadable(letter.cause, letter.message)
    return True


async def _to_sink(log: Log, letter: DeadLetter, sinks: Sequence[Sink[Any]]) -> None:
    _, name, topic = letter.stage.split(".")
    sink = next((one for one in sinks if one.name == name), None)
    if sink is None:
        raise Unreadable(letter.cause, f'the sink "{name}" refused it: name its file with --sinks')
    sink.read_secrets()

    async def pause(seconds: float) -> None:
        if seconds > _SINK_WAIT_MAX_S:
            raise UserError(f'The sink "{name}" takes nothing at present. Try again later.')
        await asyncio.sleep(seconds)

    record = await log.record_at(Topic(topic), *map(int, letter.position.split(":")[1:]))
    if record is None:
        raise Unreadable("removed", f"{topic} no longer has a readable record there")
    for refusal in (await deliver(sink, [record], pause, Counter())).values():
        raise refusal
