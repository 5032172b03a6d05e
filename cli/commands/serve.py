import asyncio
from typing import Any

import click

from ...api.roles import ROLES
from ..common import Common
from ..logs import log_to_stderr
from ..options import CONTRACT, KAFKA, PATH, READING, command, partitions_option, setting
from ..signals import stop_event


@command(*READING, *CONTRACT, *KAFKA, "store", "json", kafka_only=True)
@setting(
    "--role",
    "roles",
    multiple=True,
    type=click.Choice(list(ROLES)),
    help="May be repeated.  [default: all]",
)
@setting(
    "--http",
    "port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help="Take outputs and OTLP on this port, and answer /healthz.",
)
@setting(
    "--host",
    default="127.0.0.1",
    metavar="ADDRESS",
    help="Where --http listens. Any but loopback needs a token in VETOLINE_TOKEN.",
)
@setting(
    "--topic",
    "topics",
    multiple=True,
    metavar="NAME",
    help="A topic of your own for intake to read too, from now on. May be repeated.",
)
@setting(
    "--from-start",
    is_flag=True,
    help="Also grade what a --topic already holds, when it is first attached.",
)
@setting("--schema-registry", metavar="URL", help="For Avro in Confluent's framing.")
@setting(
    "--sinks",
    "sinks_path",
    type=PATH,
    metavar="FILE",
    help="Where the role sinks sends reviews, decisions and alerts.",
)
@setting(
    "--trace-wait",
    type=click.FloatRange(0, 600),
    default=7,
    metavar="SECONDS",
    help="How long a trace stays open for more spans after its root has come.",
)
@setting(
    "--trace-silence",
    type=click.FloatRange(0, 3600),
    default=180,
    metavar="SECONDS",
    help="How long a trace with no root stays open after its last span.",
)
@partitions_option
def serve(common: Common, **options: Any) -> None:
    """Run the agents on Kafka, creating the topics if need be.

    Start more workers, with the same roles or others, to share the load. SIGTERM finishes the
    work in hand and exits 0. The store holds only indexes, which are rebuilt if lost.

    \b
    Example:
      vetoline serve --kafka 127.0.0.1:9092 --http 4318
    """
    log_to_stderr(as_json=common.json)

    async def run() -> None:
        # Before the slow imports, so that an early SIGTERM is an orderly stop too.
        stop = stop_event()
        from ..serving import run_worker

        await run_worker(common, stop, **options)

    asyncio.run(run())
