"""Caps a server's connections, so that idle ones can use up neither its memory nor its files."""

import asyncio
import resource
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

CONNECTIONS_MAX = 1000
# Longer than a load balancer's usual 60 s, so that it is the one that closes.
IDLE_S = 75
# Connections are accepted a backlog at a time, and an upload or Kafka needs files too.
_FILES_WANTED = 8192


class Connections:
    """Past the cap, a new connection takes the place of the one that has been idle longest."""

    def __init__(self) -> None:
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < _FILES_WANTED:
            soft = min(hard, _FILES_WANTED) if hard > 0 else _FILES_WANTED
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        self.count_max = min(CONNECTIONS_MAX, soft // 4) if soft > 0 else CONNECTIONS_MAX
        # Each is in one of these, oldest first.
        self._idle: dict[Any, None] = {}
        self._busy: dict[Any, web.Request] = {}

    def watch(self, server: Any) -> None:
        made, lost = server.connection_made, server.connection_lost

        def connection_made(connection: Any, transport: asyncio.Transport) -> None:
            made(connection, transport)
            if len(self._idle) + len(self._busy) >= self.count_max:
                dropped = self._least_useful() or connection
                self._forget(dropped)
                dropped.transport.abort()
                if dropped is connection:
                    return
            self._idle[connection] = None

        def connection_lost(connection: Any, error: BaseException | None = None) -> None:
            lost(connection, error)
            self._forget(connection)

        server.connection_made, server.connection_lost = connection_made, connection_lost

    @web.middleware
    async def track(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        connection = request.protocol
        if connection in self._idle:
            del self._idle[connection]
            self._busy[connection] = request
        try:
            return await handler(request)
        finally:
            if self._busy.pop(connection, None) is not None:
                self._idle[connection] = None

    def _least_useful(self) -> Any:
        """An idle one, or else the oldest whose body is still arriving."""
        uploading = (one for one, request in self._busy.items() if not request.content.is_eof())
        return next(iter(self._idle), None) or next(uploading, None)

    def _forget(self, connection: Any) -> None:
        self._idle.pop(connection, None)
        self._busy.pop(connection, None)
