import asyncio
import logging
import os
import threading
from collections.abc import Sequence
from functools import cache

import click

from ...schemas.readers import Mapping
from ...streams.kafka.roles import ROLES
from ..exits import BUG
from ..logs import log_to_stderr
from ..options import CONTRACT, KAFKA, Common, common_options, partitions_option
from ..reading import mapping_options
from ..signals import stop_event

log = logging.getLogger(__name__)

_PROGRESS_INTERVAL_S = 10
_STOP_GRACE_S = 8


@click.command()
@click.option(
    "--role",
    "roles",
    multiple=True,
    type=click.Choice(list(ROLES)),
    envvar="VETOLINE_ROLE",
    help="May be repeated.  [default: all]",
)
@partitions_option
@mapping_options
@common_options(*CONTRACT, *KAFKA, "store", "json")
def serve(roles: Sequence[str], partitions: int | None, mapping: Mapping, common: Common) -> None:
    """Run the agents on Kafka, creating the topics if need be.

    Start more workers, with the same roles or others, to share the load. SIGTERM finishes the
    work in hand and exits 0. The store holds only indexes, which are rebuilt if lost.

    \b
    Example:
      vetoline serve --kafka 127.0.0.1:9092 --role judges
    """
    log_to_stderr(as_json=common.json)
    asyncio.run(_serve(list(dict.fromkeys(roles or ROLES)), partitions, mapping, common))


async def _serve(
    roles: list[str], partitions: int | None, mapping: Mapping, common: Common
) -> None:
    stop = stop_event()
    from ...streams.kafka.roles.base import Options
    from ...streams.kafka.topics import ensure_topics
    from ...streams.kafka.worker import DRAIN_S, Worker

    options = Options(cache(common.contract), common.store, mapping)
    if roles != ["resolver"]:
        options.contract()  # A broken file is reported even when there is no broker.
    cluster = common.cluster()
    worker = Worker(cluster, await ensure_topics(cluster, partitions), roles, options)

    async def narrate() -> None:
        await worker.ready.wait()
        log.info("Ready: %s on %s, prefix %s.", ", ".join(roles), cluster.address, cluster.prefix)
        counts, told = worker.context.counts, 0
        while True:
            await asyncio.sleep(_PROGRESS_INTERVAL_S)
            if told != (told := counts.total()):
                log.info(" ".join(f"{a}.{b}={n}" for (a, b), n in sorted(counts.items()) if n))

    async def bound_the_stop() -> None:
        # Leaving a group can hang while the broker is away. Nothing is lost by not leaving it.
        await worker.stopping.wait()
        log.info("Stopping.")
        timer = threading.Timer(DRAIN_S + _STOP_GRACE_S, os._exit, [0 if stop.is_set() else BUG])
        timer.daemon = True
        timer.start()

    background = [asyncio.create_task(work) for work in (narrate(), bound_the_stop())]
    try:
        await worker.run(stop)
    finally:
        for task in background:
            task.cancel()
