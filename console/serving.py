"""Runs the console: opens its caches, follows the log and serves the pages."""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

from yarl import URL

from ..analytics.cache import cache_folder
from ..analytics.model import model_of
from ..schemas.errors import UserError
from ..streams.http.listening import listening_on
from ..streams.tasks import cancel_all
from .access import ConsoleAccess
from .answers import AnswerCache
from .following import Follower
from .indexer import OpenLog
from .server import application
from .text_index import TextIndex
from .visit import ConsoleOptions, Site

TOKEN_VARIABLE = "VETOLINE_CONSOLE_TOKEN"
_TOKEN_CHARS_MIN = 16
# A small log has been read by then, so that the first page is whole.
_HEAD_START_S = 3


@asynccontextmanager
async def running_console(
    open_log: OpenLog, options: ConsoleOptions, stop: asyncio.Event
) -> AsyncIterator[URL]:
    """Gives the address, with the token unless the user chose that. A bug sets `stop`."""
    own_token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if 0 < len(own_token) < _TOKEN_CHARS_MIN:
        raise UserError(f"{TOKEN_VARIABLE} could be guessed. Give it 16 characters or more.")
    access = ConsoleAccess(own_token or secrets.token_urlsafe(24), options.reviewer_header)
    async with AsyncExitStack() as stack:
        async with open_log() as log:
            folder = stack.enter_context(cache_folder(log, options.folder))
            model = await model_of(log, folder, keeps_run=options.keeps_run)
        texts = TextIndex(model)
        for opened in (model, texts):
            stack.enter_context(closing(opened))
        follower = Follower(open_log, model, texts)
        app = application(Site(options, follower, access, AnswerCache(follower, options.folder)))
        listening = listening_on(app, options.host, options.port, "--port and --host")
        address = URL(await stack.enter_async_context(listening)) / ""
        following = asyncio.create_task(follower.run())
        following.add_done_callback(lambda _: stop.set())
        try:
            await follower.wait_for(lambda: follower.is_caught_up, _HEAD_START_S)
            # A token that is kept elsewhere stays out of logs.
            yield address if own_token else address.with_query(token=access.token)
        finally:
            await cancel_all([following])
            with suppress(asyncio.CancelledError):
                await following
