"""The demo on a broker of its own, which is gone afterwards."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing
from pathlib import Path

from ..api.roles import role_classes
from ..policy.contract import Contract
from ..readers import Mapping, read_files
from ..reporting.outcome import Outcome, Rejects
from ..reporting.terminal import note
from ..schemas.records import Case, Decision
from ..schemas.topics import Topic
from ..streams.kafka.cluster import Cluster
from ..streams.kafka.local import LocalKafka, free_port
from ..streams.kafka.log import KafkaLog
from ..streams.kafka.roles.base import Options
from ..streams.kafka.sending import send_records
from ..streams.kafka.topics import ensure_topics
from ..streams.kafka.worker import Worker
from .logs import log_to_stderr
from .signals import stop_event

_ROLES = ["intake", "checks", "judges", "resolver"]


async def grade_on_local_kafka(
    contract: Contract,
    files: Sequence[Path],
    then: Callable[[Outcome, KafkaLog, Path], Awaitable[None]],
) -> None:
    """`then` runs while the worker still does, and is given a folder that goes with the broker."""
    from ..graders.panel import Panel

    Panel(contract.graders, contract.masker).require_keys()
    log_to_stderr(as_json=False)
    cases = [record for record in read_files(files, Mapping()) if isinstance(record, Case)]
    outcome = Outcome(contract.policy.id, Rejects())
    stop = stop_event()
    note("Starting Apache Kafka; the first time, Maven fetches it.")
    with tempfile.TemporaryDirectory() as folder:
        async with LocalKafka(Path(folder), free_port()) as broker:
            cluster = Cluster(broker.address, plaintext=True)
            layout = await ensure_topics(cluster, partitions=2)
            options = Options(lambda: contract, Path(folder))
            worker = Worker(cluster, layout, role_classes(_ROLES), options)
            note(f"Sending {len(cases)} outputs through {', '.join(_ROLES)} at {broker.address}.")
            await send_records(worker.context.publisher, cases)

            async def collect() -> None:
                outcome.summary.add(await _decisions(worker.context.log, len(cases)))
                await then(outcome, worker.context.log, Path(folder))

            collecting = asyncio.create_task(collect())
            collecting.add_done_callback(lambda _: stop.set())
            await worker.run(stop)
            if collecting.cancel():
                raise KeyboardInterrupt
            collecting.result()


async def _decisions(log: KafkaLog, count: int) -> list[Decision]:
    latest: dict[str, Decision] = {}
    async with aclosing(log.read(Topic.DISPOSITIONS, follow=True)) as batches:
        async for entries in batches:
            latest.update((entry.record.case_key, entry.record) for entry in entries)
            if len(latest) == count:
                break
    return list(latest.values())
