import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from ...schemas.readers import Mapping, read_files
from ...schemas.records import DeadLetter
from ...streams.batching import batched
from ...streams.kafka.publisher import Publisher
from ...streams.kafka.sending import send_records
from ...streams.kafka.topics import ensure_topics
from ..exits import INCOMPLETE
from ..options import KAFKA, Common, common_options, files_argument, partitions_option
from ..outcome import Rejects
from ..reading import mapping_options
from ..terminal import Progress, print_json
from ..text import counted

_BATCH_OUTPUTS = 2000
_PATIENCE_S = 30


@click.command()
@files_argument
@partitions_option
@mapping_options
@common_options(*KAFKA, "json")
def send(files: Sequence[Path], partitions: int | None, mapping: Mapping, common: Common) -> None:
    """Put the outputs in files on Kafka, creating the topics if need be.

    It ends once the broker has them all. Sending a file again is safe: a repeat is graded once.
    Unreadable rows go to dead-letters, and it then exits 3.

    \b
    Example:
      vetoline send traffic.jsonl --kafka 127.0.0.1:9092
    """
    rejects = Rejects()
    sent = asyncio.run(_send(files, partitions, mapping, common, rejects))
    rejects.tell()
    if common.json:
        print_json({"sent": sent, "unreadable": rejects.unreadable, "skipped": rejects.skipped})
    else:
        click.echo(f"Sent {counted(sent, 'output')} to {common.prefix}.outputs.")
    if rejects.unreadable:
        sys.exit(INCOMPLETE)


async def _send(
    files: Sequence[Path],
    partitions: int | None,
    mapping: Mapping,
    common: Common,
    rejects: Rejects,
) -> int:
    cluster = common.cluster()
    records = read_files(files, mapping, rejects.skipped)
    # A pipe may be a live feed, whose outputs should not wait for a batch to fill.
    count_max = _BATCH_OUTPUTS if all(path.is_file() for path in files) else 1
    sent = 0
    async with Publisher(
        cluster, await ensure_topics(cluster, partitions), _PATIENCE_S
    ) as publisher:
        with Progress("Sent") as progress:
            for batch, _ in batched(records, count_max):
                await send_records(publisher, batch)
                letters = [record for record in batch if isinstance(record, DeadLetter)]
                rejects.add(letters)
                sent += len(batch) - len(letters)
                progress.update(sent)
    return sent
