"""On Kafka a dead letter is an output, a newer release's record, or what a sink refused."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from typing import Any

from ..readers import Mapping
from ..readers.confluent import unframed
from ..readers.reading import STAGE
from ..review.sinks.base import Sink
from ..review.sinks.delivery import Delivery
from ..schemas import codec
from ..schemas.errors import Unreadable, UserError
from ..schemas.records import Case, DeadLetter
from ..schemas.topics import Topic
from ..streams.kafka.log import KafkaLog
from ..streams.kafka.publisher import ProducerRecord, Publisher
from ..streams.kafka.sending import output_message
from ..streams.log import Log, first_from
from .letters import payload_of
from .resending import Resent, cases_in, mark_of
from .writing import publisher_for

_SINK_WAIT_MAX_S = 10


async def resend_on_kafka(
    log: Log, letters: AsyncIterator[list[DeadLetter]], mapping: Mapping, sinks: Sequence[Sink[Any]]
) -> Resent:
    assert isinstance(log, KafkaLog)
    done = Resent()
    async with AsyncExitStack() as stack:
        publisher = await stack.enter_async_context(publisher_for(log))
        for sink in sinks:
            stack.push_async_callback(sink.close)
            await sink.start(log)
        async for some in letters:
            messages: dict[Topic, list[ProducerRecord]] = defaultdict(list)
            marks = []
            for letter in some:
                try:
                    if letter.stage.startswith("sinks."):
                        await _to_sink(log, letter, sinks)
                        # At once, so that a sink which then goes away is not sent it twice.
                        await publisher.publish(Topic.RESENDS, [mark_of(letter)])
                    else:
                        cases = _pack(letter, publisher, mapping, messages)
                        marks.append(mark_of(letter, cases))
                        done.cases += len(cases)
                    done.sent += 1
                except Unreadable as problem:
                    done.leave(letter, problem)
            for topic, packed in messages.items():
                await publisher.send(topic, packed)
            await publisher.publish(Topic.RESENDS, marks)
    return done


def _pack(
    letter: DeadLetter,
    publisher: Publisher,
    mapping: Mapping,
    messages: dict[Topic, list[ProducerRecord]],
) -> list[Case]:
    """Add what is to be sent for this letter to `messages`, or raise `Unreadable`."""
    name, data = letter.position.partition(":")[0], payload_of(letter)
    topic = next((one for one in Topic if publisher.cluster.name(one) == name), Topic.OUTPUTS)
    if topic == Topic.OUTPUTS and letter.stage == STAGE:
        if not letter.cut and (data.startswith(codec.MARKER) or unframed(data, ())):
            # Intake has the schema registry. What it still cannot read is a new letter.
            messages[topic].append(ProducerRecord(None, data))
            return []
        cases = cases_in(letter, mapping)
        messages[topic] += map(output_message, cases)
        return cases
    if letter.cause != "unknown_schema":
        raise Unreadable(letter.cause, letter.message)
    record = codec.decode_from(topic, data)
    messages[topic].append(ProducerRecord(getattr(record, "case_key", None), data))
    return []


async def _to_sink(log: Log, letter: DeadLetter, sinks: Sequence[Sink[Any]]) -> None:
    _, name, topic = letter.stage.split(".")
    sink = next((one for one in sinks if one.name == name), None)
    if sink is None:
        raise Unreadable(letter.cause, f'the sink "{name}" refused it: name its file with --sinks')

    async def pause(seconds: float) -> None:
        if seconds > _SINK_WAIT_MAX_S:
            raise UserError(f'The sink "{name}" takes nothing at present. Try again later.')
        await asyncio.sleep(seconds)

    partition, offset = map(int, letter.position.split(":")[1:])
    entry = await first_from(log, Topic(topic), partition, offset)
    if entry is None or entry.offset != offset:
        raise Unreadable("removed", f"{topic} no longer has a readable record there")
    for refusal in (await Delivery(sink, pause, Counter()).deliver([entry.record])).values():
        raise refusal
