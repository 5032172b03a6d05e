"""Serves an application on a port, for as long as a block lasts."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from yarl import URL

from ...schemas.errors import UserError
from .connections import IDLE_S, Connections

# On a stop, requests in hand get this long. Those left were never acknowledged.
_DRAIN_S = 3
# Of each connection, before its request is let in. A flood brings hundreds of connections.
_READ_AHEAD_BYTES = 16 * 1024


@asynccontextmanager
async def listening_on(
    app: web.Application, host: str, port: int, options: str
) -> AsyncIterator[str]:
    """Gives the server's address. `options` are those by which the user chose it."""
    connections = Connections()
    app.middlewares.insert(0, connections.track)
    # aiohttp would unpack a body as it arrives, even one that is refused.
    runner = web.AppRunner(
        app,
        access_log=None,
        auto_decompress=False,
        keepalive_timeout=IDLE_S,
        shutdown_timeout=_DRAIN_S,
        read_bufsize=_READ_AHEAD_BYTES,
    )
    await runner.setup()
    connections.watch(runner.server)
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=connections.count_max).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise UserError(
                f"Cannot listen on {host}, port {port}: {cause}. Check {options}."
            ) from None
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1]))
    finally:
        await runner.cleanup()
