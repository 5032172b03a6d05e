"""The HTTP server of `serve --http`."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from ..kafka.publisher import Publisher
from ..kafka.worker import Worker
from ..notices import Notices
from .access import Access
from .health import health_routes
from .ingest import Ingest
from .listening import listening_on
from .replies import RequestRefused, refused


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
        except RequestRefused as refusal:
            notices.refused(refusal.cause, f"A request got {refusal.status}. {refusal}")
            return refused(request, refusal)

    app = web.Application(middlewares=[guard])
    app.add_routes(routes)
    async with listening_on(app, access.host, port, "--http and --host") as address:
        yield address
