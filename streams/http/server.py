"""The HTTP server of `serve --http`."""

import os
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from ...schemas.errors import UserError
from ..kafka.publisher import Publisher
from ..kafka.worker import Worker
from ..notices import Notices
from .access import Access
from .health import health_routes
from .ingest import Ingest
from .replies import Refusal, refused

# On a stop, requests in hand get this long. Those left were never acknowledged.
_DRAIN_S = 3


@asynccontextmanager
async def serving(worker: Worker, access: Access, port: int) -> AsyncIterator[str]:
    """Ingest and health, for as long as the block lasts. Gives the server's address."""
    context = worker.context
    # Not the roles' publisher, so that a request never queues behind their writes.
    async with Publisher(context.log.cluster, context.log.layout) as publisher:
        ingest = Ingest(publisher, context.options.mapping, context.counts)
        routes = [*ingest.routes(), *health_routes(worker)]
        async with listening(routes, access, port, context.counts) as address:
            yield address


@asynccontextmanager
async def listening(
    routes: Iterable[web.RouteDef], access: Access, port: int, counts: Counter[tuple[str, str]]
) -> AsyncIterator[str]:
    notices = Notices(counts)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            access.check(request)
            return await handler(request)
        except Refusal as refusal:
            notices.refused(refusal.cause, f"A request got {refusal.status}. {refusal}")
            return refused(request, refusal)

    app = web.Application(middlewares=[guard])
    app.add_routes(routes)
    # aiohttp would unpack a body as it arrives, even one that is refused.
    runner = web.AppRunner(app, access_log=None, auto_decompress=False, shutdown_timeout=_DRAIN_S)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, access.host, port, backlog=1024).start()
        except OSError as error:
            cause = os.strerror(error.errno) if (error.errno or 0) > 0 else error.strerror
            raise UserError(
                f"Cannot listen on {access.host}, port {port}: {cause}. Check --http and --host."
            ) from None
        yield str(URL.build(scheme="http", host=access.host, port=runner.addresses[0][1]))
    finally:
        await runner.cleanup()
