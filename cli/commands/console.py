import asyncio
from functools import partial

import click

from ...console.indexer import OpenLog
from ...console.serving import TOKEN_VARIABLE, running_console
from ...console.visit import ConsoleOptions
from ...reporting.terminal import note, print_json
from ..common import Common
from ..logs import log_to_stderr
from ..options import CONTRACT, LOG, command, setting
from ..signals import stop_event
from .gate import gate_question


@command(*CONTRACT, *LOG, "json")
@setting(
    "--port",
    default=8340,
    type=click.IntRange(0, 65535),
    metavar="N",
    help="0 takes any that is free.",
)
@setting("--host", default="127.0.0.1", metavar="ADDRESS")
@setting(
    "--reviewer-header",
    metavar="NAME",
    help="The header in which your proxy names the reviewer, such as X-Forwarded-User.",
)
def console(port: int, host: str, reviewer_header: str | None, common: Common) -> None:
    """Serve the review pages, and print their address with a token that opens them.

    The token is new at each start, unless VETOLINE_CONSOLE_TOKEN holds one. On Kafka, the store
    holds only caches, which are rebuilt if lost. The graders and policy are for the gate's page.

    \b
    Example:
      vetoline console --kafka 127.0.0.1:9092
    """
    log_to_stderr(as_json=common.json)
    asyncio.run(serve_console(common, common.log, host, port, reviewer_header))


async def serve_console(
    common: Common,
    open_log: OpenLog,
    host: str = "127.0.0.1",
    port: int = 0,
    header: str | None = None,
) -> None:
    """Print the console's address, and serve it until SIGTERM or Ctrl-C."""
    where = f"{common.prefix} on {common.kafka}" if common.kafka else str(common.store)
    place = common.kafka_options() if common.kafka else common.store_option()
    place += f" --run {common.run}" if common.run else ""
    gate = partial(gate_question, common)
    options = ConsoleOptions(common.store, where, place, gate, bool(common.run), host, port, header)
    stop = stop_event()
    async with running_console(open_log, options, stop) as address:
        if common.json:
            print_json({"url": str(address)})
        else:
            click.echo(address)
            signing_in = "" if address.query else f", and sign in with {TOKEN_VARIABLE}"
            note(f"Open that address{signing_in}. Ctrl-C stops the console.")
        await stop.wait()
