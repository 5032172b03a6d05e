"""Runs a worker on Kafka: its roles and, where asked, its HTTP port."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from pkgutil import resolve_name

from ..streams.http.access import Access
from ..streams.http.server import serving
from ..streams.kafka.cluster import Cluster
from ..streams.kafka.roles.base import Options, Role
from ..streams.kafka.topics import ensure_topics
from ..streams.kafka.worker import Worker
from .roles import ROLES

log = logging.getLogger(__name__)

_PROGRESS_INTERVAL_S = 10


def role_classes(names: Sequence[str]) -> list[type[Role]]:
    return [resolve_name(ROLES[name]) for name in names]


async def serve(
    find_cluster: Callable[[], Cluster],
    options: Options,
    stop: asyncio.Event,
    *,
    roles: Sequence[str] = (),
    partitions: int | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
    on_stopping: Callable[[], None] = lambda: None,
) -> None:
    """Work until `stop` is set. With no `roles` it takes all that `options` allow."""
    names = list(dict.fromkeys(roles or (r for r in ROLES if r != "sinks" or options.sinks_path)))
    if options.sinks_path and "sinks" not in names:
        log.warning("--sinks is read only by a worker that has the role sinks.")
    if options.topics and "intake" not in names:
        log.warning("--topic is read only by a worker that has the role intake.")
    # A broken file or setting is reported even when there is no broker.
    access = None if port is None else Access.from_environment(host)
    classes = role_classes(names)
    for role in classes:
        role.check_options(options)
    cluster = find_cluster()
    worker = Worker(cluster, await ensure_topics(cluster, partitions), classes, options)
    async with AsyncExitStack() as stack:
        if access:
            address = await stack.enter_async_context(serving(worker, access, port or 0))
            log.info("Listening on %s", address)
        for work in (_log_progress(worker, names), _log_stopping(worker, on_stopping)):
            stack.callback(asyncio.create_task(work).cancel)
        await worker.run(stop)


async def _log_progress(worker: Worker, roles: list[str]) -> None:
    await worker.ready.wait()
    cluster = worker.context.log.cluster
    log.info("Ready: %s on %s, prefix %s.", ", ".join(roles), cluster.address, cluster.prefix)
    counts, told = worker.context.counts, 0
    while True:
        await asyncio.sleep(_PROGRESS_INTERVAL_S)
        if told != (told := counts.total()):
            log.info(" ".join(f"{a}.{b}={n}" for (a, b), n in sorted(counts.items()) if n))


async def _log_stopping(worker: Worker, on_stopping: Callable[[], None]) -> None:
    await worker.stopping.wait()
    log.info("Stopping.")
    on_stopping()
