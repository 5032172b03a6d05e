import asyncio
import os
import threading
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import click

from ...api.roles import ROLES
from ...readers import Mapping
from ..exits import BUG
from ..logs import log_to_stderr
from ..options.common import CONTRACT, KAFKA, Common, common_options, partitions_option
from ..options.reading import mapping_options
from ..signals import stop_event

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
@click.option(
    "--trace-wait",
    type=click.FloatRange(0, 600),
    default=7,
    show_default=True,
    metavar="SECONDS",
    envvar="VETOLINE_TRACE_WAIT",
    help="How long a trace stays open for more spans after its root has come.",
)
@click.option(
    "--trace-silence",
    type=click.FloatRange(0, 3600),
    default=180,
    show_default=True,
    metavar="SECONDS",
    envvar="VETOLINE_TRACE_SILENCE",
    help="How long a trace with no root stays open after its last span.",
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
    trace_wait: float,
    trace_silence: float,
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
    from ...readers.traces.assembler import Waits
    from ...streams.kafka.roles.base import Options

    log_to_stderr(as_json=common.json)
    options = Options(
        cache(common.contract),
        common.store,
        mapping,
        topics=tuple(dict.fromkeys(topics)),
        from_start=from_start,
        schema_registry=schema_registry,
        sinks_path=sinks_path,
        waits=Waits(trace_wait, trace_silence),
    )

    async def run() -> None:
        # Before the slow imports, so that an early SIGTERM is an orderly stop too.
        stop = stop_event()
        from ...api import serving

        await serving.serve(
            common.cluster,
            options,
            stop,
            roles=roles,
            partitions=partitions,
            host=host,
            port=port,
            on_stopping=lambda: _exit_if_stuck(0 if stop.is_set() else BUG),
        )

    asyncio.run(run())


def _exit_if_stuck(code: int) -> None:
    """Leaving a group can hang while the broker is away. Nothing is lost by not leaving it."""
    from ...streams.kafka.worker import DRAIN_S

    timer = threading.Timer(DRAIN_S + _STOP_GRACE_S, os._exit, [code])
    timer.daemon = True
    timer.start()
