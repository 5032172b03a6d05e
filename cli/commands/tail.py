import asyncio
import sys
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import click
import msgspec

from ...schemas import jsontext
from ...schemas.errors import Unreadable, UserError, did_you_mean, quoted
from ...schemas.topics import RECORDS, Topic
from ...streams.log import Log
from ..options.common import LOG, Common, common_options


@click.command()
@click.argument("name", metavar="TOPIC")
@click.option("--from-start", is_flag=True, envvar="VETOLINE_FROM_START", help="Old records too.")
@click.option(
    "--idle",
    type=click.FloatRange(0),
    metavar="SECONDS",
    envvar="VETOLINE_IDLE",
    help="End after so long a silence.  [default: follow until Ctrl-C]",
)
@common_options(*LOG)
def tail(name: str, from_start: bool, idle: float | None, common: Common) -> None:
    """Print a topic's records as they are, one JSON line each.

    Nothing is masked here: outputs, cases and dead-letters hold raw text. On a store, it ends
    when the run has.

    \b
    Example:
      vetoline tail reviews --from-start --idle 5 --kafka 127.0.0.1:9092
    """
    name = name.removeprefix(f"{common.prefix}.")
    if name not in list(Topic):
        near = did_you_mean(name, Topic)
        raise UserError(f'There is no topic "{name}".{near} The topics are {quoted(Topic)}.')
    asyncio.run(_tail(Topic(name), from_start, idle, common))


async def _tail(topic: Topic, from_start: bool, idle_s: float | None, common: Common) -> None:
    async with common.log() as log:
        start = {} if from_start else await log.ends(topic)
        source = _from_kafka if common.kafka else _from_store
        heard = None
        async with aclosing(source(log, topic, start)) as batches:
            async for values in batches:
                sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(values))
                sys.stdout.buffer.flush()
                if values or heard is None:
                    heard = time.monotonic()
                if not values and idle_s is not None and time.monotonic() - heard >= idle_s:
                    return


async def _from_store(
    log: Log, topic: Topic, start: dict[int, int]
) -> AsyncGenerator[list[object]]:
    is_running = not (log.is_archive or log.is_finished())
    async for entries in log.read(topic, start=start, follow=is_running):
        yield [_shown(entry.record, topic) for entry in entries]
        if is_running and not entries and log.is_finished():
            # What came between that last read and the end of the run.
            async for rest in log.read(topic, start=start):
                yield [_shown(entry.record, topic) for entry in rest]
            return
        start = start | {entry.partition: entry.offset + 1 for entry in entries}


async def _from_kafka(
    log: Log, topic: Topic, start: dict[int, int]
) -> AsyncGenerator[list[object]]:
    from ...streams.kafka.log import KafkaLog

    assert isinstance(log, KafkaLog)
    async with aclosing(log.read_raw(topic, start=start, follow=True)) as batches:
        async for batch in batches:
            yield [_decoded(raw.value or b"", topic) for raw in batch]


def _decoded(data: bytes, topic: Topic) -> object:
    from ...schemas import codec

    try:
        if data.startswith(codec.MARKER):
            return _shown(codec.decode(data), topic)
        return jsontext.parse_record(data)
    except Unreadable as problem:
        return {"unreadable": str(problem), "payload": data.decode(errors="backslashreplace")}


def _shown(record: msgspec.Struct, topic: Topic) -> object:
    """Where a topic holds several kinds of record, each line says which it is."""
    if len(RECORDS[topic]) == 1:
        return record
    return {"record": type(record).__name__, **msgspec.structs.asdict(record)}
