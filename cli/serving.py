"""Runs a worker on Kafka: its roles and, where asked, its HTTP port."""

import asyncio
import logging
import os
import threading
from collections.abc import Sequence
from contextlib import AsyncExitStack
from functools import cache
from typing import Any

from ..api.roles import ROLES, role_classes
from ..readers.traces.assembler import Waits
from ..streams.http.access import Access
from ..streams.http.server import serving
from ..streams.kafka.roles.base import Options
from ..streams.kafka.topics import ensure_topics
from ..streams.kafka.worker import DRAIN_S, Worker
from .common import Common
from .exits import BUG

log = logging.getLogger(__name__)

_PROGRESS_INTERVAL_S = 10
_STOP_GRACE_S = 8


async def run_worker(
    common: Common,
    stop: asyncio.Event,
    roles: Sequence[str],
    partitions: int | None,
    host: str,
    port: int | None,
    topics: Sequence[str],
    trace_wait: float,
    trace_silence: float,
    **others: Any,
) -> None:
    """Work until `stop` is set. With no `roles` it takes all that the options allow."""
    others |= {"topics": tuple(dict.fromkeys(topics)), "waits": Waits(trace_wait, trace_silence)}
    options = Options(cache(common.contract), common.store, common.mapping, **others)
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
    cluster = common.cluster()
    worker = Worker(cluster, await ensure_topics(cluster, partitions), classes, options)
    async with AsyncExitStack() as stack:
        if access:
            address = await stack.enter_async_context(serving(worker, access, port or 0))
            log.info("Listening on %s", address)
        for work in (_log_progress(worker, names), _exit_if_stuck(worker, stop)):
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


async def _exit_if_stuck(worker: Worker, stop: asyncio.Event) -> None:
    """Leaving a group can hang while the broker is away. Nothing is lost by not leaving it."""
    await worker.stopping.wait()
    log.info("Stopping.")
    timer = threading.Timer(DRAIN_S + _STOP_GRACE_S, os._exit, [0 if stop.is_set() else BUG])
    timer.daemon = True
    timer.start()
