import asyncio
import logging
import os
import threading
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...readers import Mapping
from ...schemas.errors import UserError
from ...streams.kafka.roles import ROLES
from ..exits import BUG
from ..logs import log_to_stderr
from ..options.common import CONTRACT, KAFKA, Common, common_options, partitions_option
from ..options.reading import mapping_options
from ..signals import stop_event

if TYPE_CHECKING:
    from ...streams.kafka.roles.base import Options
    from ...streams.kafka.worker import Worker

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
@click.option(
    "--http",
    "port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    envvar="VETOLINE_HTTP",
    help="Take outputs and OTLP on this port, and answer /healthz.",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    metavar="ADDRESS",
    envvar="VETOLINE_HOST",
    help="Where --http listens. Any but loopback needs a token in VETOLINE_TOKEN.",
)
@click.option(
    "--topic",
    "topics",
    multiple=True,
    metavar="NAME",
    envvar="VETOLINE_TOPIC",
    help="A topic of your own for intake to read too, from now on. May be repeated.",
)
@click.option(
    "--from-start",
    is_flag=True,
    envvar="VETOLINE_FROM_START",
    help="Also grade what a --topic already holds, when it is first attached.",
)
@click.option(
    "--schema-registry",
    metavar="URL",
    envvar="VETOLINE_SCHEMA_REGISTRY",
    help="For Avro in Confluent's framing.",
)
@click.option(
    "--sinks",
    "sinks_path",
    type=click.Path(path_type=Path),
    metavar="FILE",
    envvar="VETOLINE_SINKS",
    help="Where the role sinks sends reviews, decisions and alerts.",
)
@partitions_option
@mapping_options
@common_options(*CONTRACT, *KAFKA, "store", "json")
def serve(
    roles: Sequence[str],
    port: int | None,
    host: str,
    topics: Sequence[str],
    from_start: bool,
    schema_registry: str | None,
    sinks_path: Path | None,
    partitions: int | None,
    mapping: Mapping,
    common: Common,
) -> None:
    """Run the agents on Kafka, creating the topics if need be.

    Start more workers, with the same roles or others, to share the load. SIGTERM finishes the
    work in hand and exits 0. The store holds only indexes, which are rebuilt if lost.

    \b
    Example:
      vetoline serve --kafka 127.0.0.1:9092 --http 4318
    """
    from ...streams.kafka.roles.base import Options

    log_to_stderr(as_json=common.json)
    options = Options(
        cache(common.contract),
        common.store,
        mapping,
        topics=tuple(dict.fromkeys(topics)),
        from_start=from_start,
        schema_registry=schema_registry,
    )
    roles = list(dict.fromkeys(roles or (r for r in ROLES if r != "sinks" or sinks_path)))
    if "sinks" in roles:
        options = _with_sinks(options, sinks_path)
    elif sinks_path:
        log.warning("--sinks is read only by a worker that has the role sinks.")
    if topics and "intake" not in roles:
        log.warning("--topic is read only by a worker that has the role intake.")
    asyncio.run(_serve(roles, options, host, port, partitions, common))


def _with_sinks(options: "Options", path: Path | None) -> "Options":
    from ...streams.sinks.loading import load_sinks

    if path is None:
        raise UserError("The role sinks needs a file that lists them. Name it with --sinks.")
    sinks = load_sinks(path, options.contract().file)
    for sink in sinks:
        sink.read_secrets()
    return replace(options, sinks=sinks)


async def _serve(
    roles: list[str],
    options: "Options",
    host: str,
    port: int | None,
    partitions: int | None,
    common: Common,
) -> None:
    stop = stop_event()
    from ...streams.http.access import Access
    from ...streams.http.server import serving
    from ...streams.kafka.topics import ensure_topics
    from ...streams.kafka.worker import Worker

    # A broken file or setting is reported even when there is no broker.
    access = None if port is None else Access.from_environment(host)
    if roles != ["resolver"]:
        options.contract()
    cluster = common.cluster()
    worker = Worker(cluster, await ensure_topics(cluster, partitions), roles, options)
    async with AsyncExitStack() as stack:
        if access:
            address = await stack.enter_async_context(serving(worker, access, port or 0))
            log.info("Listening on %s", address)
        for work in (_narrate(worker, roles), _bound_the_stop(worker, stop)):
            stack.callback(asyncio.create_task(work).cancel)
        await worker.run(stop)


async def _narrate(worker: "Worker", roles: list[str]) -> None:
    await worker.ready.wait()
    cluster = worker.context.log.cluster
    log.info("Ready: %s on %s, prefix %s.", ", ".join(roles), cluster.address, cluster.prefix)
    counts, told = worker.context.counts, 0
    while True:
        await asyncio.sleep(_PROGRESS_INTERVAL_S)
        if told != (told := counts.total()):
            log.info(" ".join(f"{a}.{b}={n}" for (a, b), n in sorted(counts.items()) if n))


async def _bound_the_stop(worker: "Worker", stop: asyncio.Event) -> None:
    """Leaving a group can hang while the broker is away. Nothing is lost by not leaving it."""
    from ...streams.kafka.worker import DRAIN_S

    await worker.stopping.wait()
    log.info("Stopping.")
    timer = threading.Timer(DRAIN_S + _STOP_GRACE_S, os._exit, [0 if stop.is_set() else BUG])
    timer.daemon = True
    timer.start()
