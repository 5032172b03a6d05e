import asyncio
import os
import secrets
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import click
from yarl import URL

from ...console.access import Access
from ...console.following import Follower, OpenLog
from ...console.index import Index
from ...console.server import application
from ...console.visit import Site
from ...reporting.terminal import note, print_json
from ...schemas.errors import UserError
from ...schemas.jsontext import digest
from ...streams.http.listening import listening_on
from ..logs import log_to_stderr
from ..options.common import LOG, Common, common_options
from ..signals import stop_event

_TOKEN_VARIABLE = "VETOLINE_CONSOLE_TOKEN"
_TOKEN_CHARS_MIN = 16
# A small log is indexed by then, so that the first page is whole.
_HEAD_START_S = 3


@click.command()
@click.option(
    "--port",
    default=8340,
    show_default=True,
    type=click.IntRange(0, 65535),
    metavar="N",
    envvar="VETOLINE_PORT",
    help="0 takes any that is free.",
)
@click.option(
    "--host", default="127.0.0.1", show_default=True, metavar="ADDRESS", envvar="VETOLINE_HOST"
)
@click.option(
    "--reviewer-header",
    metavar="NAME",
    envvar="VETOLINE_REVIEWER_HEADER",
    help="The header in which your proxy names the reviewer, such as X-Forwarded-User.",
)
@common_options(*LOG, "json")
def console(port: int, host: str, reviewer_header: str | None, common: Common) -> None:
    """Serve the review pages, and print their address with a token that opens them.

    The token is new at each start, unless VETOLINE_CONSOLE_TOKEN holds one. On Kafka, the store
    holds only the console's index, which is rebuilt if lost.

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
    """Until SIGTERM or Ctrl-C."""
    own_token = os.environ.get(_TOKEN_VARIABLE, "").strip()
    if 0 < len(own_token) < _TOKEN_CHARS_MIN:
        raise UserError(f"{_TOKEN_VARIABLE} could be guessed. Give it 16 characters or more.")
    access = Access(own_token or secrets.token_urlsafe(24), header)
    async with open_log() as log:
        is_archive = log.is_archive
    stop = stop_event()
    with _index(common, is_archive) as index:
        follower = Follower(open_log, index)
        where = f"{common.prefix} on {common.kafka}" if common.kafka else str(common.store)
        app = application(Site(follower, access, where))
        async with listening_on(app, host, port, "--port and --host") as address:
            following = asyncio.create_task(follower.run())
            following.add_done_callback(lambda _: stop.set())
            await follower.wait_for(follower.caught_up.is_set, _HEAD_START_S)
            # A token that is kept elsewhere stays out of logs.
            _announce(URL(address) / "", None if own_token else access.token, common.json)
            await stop.wait()
            following.cancel()
            with suppress(asyncio.CancelledError):
                await following


def _announce(address: URL, token: str | None, as_json: bool) -> None:
    url = str(address.with_query(token=token) if token else address)
    if as_json:
        print_json({"url": url})
        return
    click.echo(url)
    signing_in = "" if token else f", and sign in with {_TOKEN_VARIABLE}"
    note(f"Open that address{signing_in}. Ctrl-C stops the console.")


@contextmanager
def _index(common: Common, is_archive: bool) -> Iterator[Index]:
    """Nothing is added to an archive, so its index lasts only as long as the console."""
    with tempfile.TemporaryDirectory(prefix="vetoline-") as scratch:
        name = digest([common.kafka, common.prefix] if common.kafka else common.run)[:12]
        path = (Path(scratch) if is_archive else common.store / "console") / f"{name}.sqlite"
        try:
            index = Index(path)
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"The console's index cannot be opened: {error}. Delete {path}; it is rebuilt."
            ) from None
        with closing(index):
            yield index
