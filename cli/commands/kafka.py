import asyncio
from contextlib import suppress
from pathlib import Path

import click

from ...reporting.terminal import note, print_json
from ...schemas.errors import UserError
from ...streams.kafka.local import VERSION, LocalKafka
from ..common import Common
from ..options import FOLDER, command, setting
from ..signals import stop_event


@command("json")
@setting("--port", default=9092, type=click.IntRange(1, 65535))
@setting(
    "--dir",
    "folder",
    type=FOLDER,
    help="Where it keeps its topics.  [default: .vetoline/kafka]",
)
def kafka(port: int, folder: Path | None, common: Common) -> None:
    """Run a one-node Apache Kafka on loopback until stopped.

    It needs Java 17 or later and, the first time, Maven to fetch it.

    \b
    Example:
      vetoline kafka --port 9092
    """
    asyncio.run(_run(LocalKafka(folder or common.store / "kafka", port), common.json))


async def _run(broker: LocalKafka, as_json: bool) -> None:
    stop = stop_event()
    note(f"Starting Apache Kafka {VERSION}; the first time, Maven fetches it.")
    async with broker:
        if as_json:
            print_json({"kafka": broker.address})
        else:
            click.echo(f"Kafka is ready. Use --kafka {broker.address}, and Ctrl-C to stop it.")
        while not stop.is_set():
            if broker.process and broker.process.poll() is not None:
                raise UserError(f"The local Kafka has ended. Its log is {broker.log_path}.")
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), 0.5)
