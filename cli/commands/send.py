import asyncio
import sys
from collections.abc import Sequence
from functools import partial
from hashlib import sha256
from pathlib import Path

import click

from ...readers import read_files
from ...reporting.outcome import Rejects
from ...reporting.terminal import Progress, print_json
from ...reporting.wording import counted
from ...schemas.times import now
from ...schemas.topics import Topic
from ...streams.kafka.feed import Feed
from ...streams.kafka.publisher import Publisher
from ...streams.kafka.sending import send_buffers
from ...streams.kafka.topics import ensure_topics
from ...streams.totals import unseen_in
from ..common import Common
from ..exits import INCOMPLETE
from ..options import KAFKA, READING, command, files_argument, partitions_option

_PATIENCE_S = 30


@command(*READING, *KAFKA, "json", kafka_only=True)
@files_argument
@partitions_option
def send(files: Sequence[Path], partitions: int | None, common: Common) -> None:
    """Put the outputs in files on Kafka, creating the topics if need be.

    It ends once the broker has them all. Sending a file again is safe: a repeat is graded once.
    Unreadable rows go to dead-letters, and it then exits 3.

    \b
    Example:
      vetoline send traffic.jsonl --kafka 127.0.0.1:9092
    """
    rejects = Rejects()
    sent = asyncio.run(_send(files, partitions, common, rejects))
    rejects.tell(common.kafka_options())
    if common.json:
        print_json({"sent": sent, "unreadable": rejects.unreadable, "skipped": rejects.skipped})
    else:
        click.echo(f"Sent {counted(sent, 'output')} to {common.prefix}.outputs.")
    if rejects.unreadable:
        sys.exit(INCOMPLETE)


async def _send(
    files: Sequence[Path], partitions: int | None, common: Common, rejects: Rejects
) -> int:
    cluster = common.cluster()
    feed = Feed(partial(read_files, files, common.mapping, rejects.skipped))
    # A wrong file is reported even when there is no broker.
    buffer = await feed.take()
    # The keys identify the input, so that sending it again does not add to what was unseen.
    sent, keys = 0, sha256()
    async with Publisher(
        cluster, await ensure_topics(cluster, partitions), _PATIENCE_S
    ) as publisher:
        with Progress("Sent") as progress:
            while buffer:
                await send_buffers(publisher, [buffer])
                rejects.add(buffer.letters)
                keys.update("".join(one.key or "" for one in buffer.outputs).encode())
                sent += len(buffer.outputs)
                progress.update(sent)
                buffer = await feed.take()
        await publisher.publish(Topic.TOTALS, unseen_in(rejects.skipped, keys.hexdigest(), now()))
    return sent
