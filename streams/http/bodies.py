"""Takes in the bodies of requests, within limits on each and on all of them together."""

import asyncio
import gzip
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO

from aiohttp import web

from .replies import RequestRefused

BODY_BYTES_MAX = 64 * 1024 * 1024
_REQUEST_OVERHEAD_BYTES = 16 * 1024
_UPLOAD_TIMEOUT_S = 60

Claim = Callable[[int], None]


class Room:
    """Bytes that requests hold. One that finds it filled by others is told to come back.

    A request's own size does not count against it, so the largest body gets its turn too.
    """

    def __init__(self, bytes_max: int) -> None:
        self._bytes_max = bytes_max
        self._held_bytes = 0

    def check(self, own_bytes: int = 0) -> None:
        if self._held_bytes - own_bytes > self._bytes_max:
            raise RequestRefused(
                503, "busy", "More is arriving than can be written. Send it again."
            )

    @contextmanager
    def place(self) -> Iterator[Claim]:
        """Gives a function that claims so many more bytes, all held until the block ends."""
        own_bytes = 0

        def claim(size_bytes: int) -> None:
            nonlocal own_bytes
            self.check(own_bytes)
            own_bytes += size_bytes
            self._held_bytes += size_bytes

        try:
            claim(_REQUEST_OVERHEAD_BYTES)
            yield claim
        finally:
            self._held_bytes -= own_bytes


def too_large() -> RequestRefused:
    return RequestRefused(
        413, "past_limit", "The body is past the limit of 64 MiB. Send less at once."
    )


def is_gzipped(request: web.Request) -> bool:
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise RequestRefused(415, "bad_encoding", "Content-Encoding must be gzip, or absent.")
    return encoding.endswith("gzip")


async def receive(request: web.Request, claim: Claim) -> bytes:
    if (request.content_length or 0) > BODY_BYTES_MAX:
        raise too_large()
    body = BytesIO()
    try:
        async with asyncio.timeout(_UPLOAD_TIMEOUT_S):
            async for chunk in request.content.iter_any():
                claim(body.write(chunk))
                if body.tell() > BODY_BYTES_MAX:
                    raise too_large()
    except TimeoutError:
        message = f"The body did not arrive within {_UPLOAD_TIMEOUT_S} s."
        raise RequestRefused(408, "cut_short", message) from None
    except (ConnectionError, web.RequestPayloadError):
        raise RequestRefused(400, "cut_short", "The body was cut short.") from None
    return body.getvalue()


def gunzipped(body: bytes) -> bytes:
    try:
        data = gzip.GzipFile(fileobj=BytesIO(body)).read(BODY_BYTES_MAX + 1)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        message = "Content-Encoding says gzip, but the body is not, or is cut short."
        raise RequestRefused(400, "bad_gzip", message) from None
    if len(data) > BODY_BYTES_MAX:
        raise too_large()
    return data
