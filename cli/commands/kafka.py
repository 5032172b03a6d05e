import asyncio
from contextlib import suppress
from pathlib import Path

import click

from ...reporting.terminal import note, print_json
from ...schemas.errors import UserError
from ...streams.kafka.local import VERSION, LocalKafka
from ..options.common import Common, common_options
from ..signals import stop_event


@click.command()
@click.option(
    "--port", default=9092, show_default=True, type=click.IntRange(1, 65535), envvar="VETOLINE_PORT"
)
@click.option(
    "--dir",
    "folder",
    type=click.Path(path_type=Path, file_okay=False),
    envvar="VETOLINE_DIR",
    help="Where it keeps its topics.  [default: .vetoline/kafka]",
)
@common_options("json")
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
