"""Takes in the bodies of requests, within limits on each and on all of them together."""

import asyncio
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BytesIO
from math import inf
from time import monotonic

from aiohttp import web

from .replies import RequestRefused

BODY_BYTES_MAX = 64 * 1024 * 1024
_REQUEST_OVERHEAD_BYTES = 16 * 1024
_UPLOAD_TIMEOUT_S = 60
# An upload is slow once it is a second behind this pace.
_PACE_BYTES_PER_S = 256 * 1024


@dataclass(eq=False)
class Place:
    """What one request holds of a `Room`."""

    size_bytes: int = 0
    # While its body is arriving: when it will have fallen behind, and how to give it up.
    slow_at: float = inf
    timeout: asyncio.Timeout | None = None
    is_evicted: bool = False


class Room:
    """Bytes that requests hold. One that finds it filled by others is told to come back.

    A request's own size does not count against it, so the largest body gets its turn too. A slow
    upload keeps no other out. While a request is within `small_bytes`, only so much of each other
    one counts against it.
    """

    def __init__(self, bytes_max: int, small_bytes: int = 0) -> None:
        self._bytes_max, self._small = bytes_max, small_bytes
        self._places: set[Place] = set()
        self._held_bytes = self._small_bytes = 0

    def check(self, own: Place | None = None) -> None:
        own_bytes = own.size_bytes if own else 0
        while self._is_full(own_bytes):
            arriving = (place for place in self._places if place.timeout and place is not own)
            slow = min(arriving, key=lambda place: place.slow_at, default=None)
            if not (slow and slow.timeout and slow.slow_at < monotonic()):
                raise _busy()
            slow.is_evicted = True
            if not slow.timeout.expired():
                slow.timeout.reschedule(0)
            self._leave(slow)

    def claim(self, place: Place, size_bytes: int) -> None:
        if place.is_evicted:
            raise _busy()
        self._resize(place, place.size_bytes + size_bytes)
        self.check(place)

    @contextmanager
    def place(self) -> Iterator[Place]:
        """All that is claimed for it is held until the block ends."""
        place = Place()
        try:
            self._places.add(place)
            self.claim(place, _REQUEST_OVERHEAD_BYTES)
            yield place
        finally:
            self._leave(place)

    def _is_full(self, own_bytes: int) -> bool:
        held_bytes = self._held_bytes if own_bytes >= self._small else self._small_bytes
        return held_bytes - own_bytes > self._bytes_max

    def _resize(self, place: Place, size_bytes: int) -> None:
        self._held_bytes += size_bytes - place.size_bytes
        self._small_bytes += min(size_bytes, self._small) - min(place.size_bytes, self._small)
        place.size_bytes = size_bytes

    def _leave(self, place: Place) -> None:
        self._resize(place, 0)
        self._places.discard(place)


def _busy() -> RequestRefused:
    return RequestRefused(503, "busy", "More is arriving than can be written. Send it again.")


def too_large() -> RequestRefused:
    return RequestRefused(
        413, "past_limit", "The body is past the limit of 64 MiB. Send less at once."
    )


def is_gzipped(request: web.Request) -> bool:
    encoding = request.headers.get("Content-Encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip", "x-gzip"):
        raise RequestRefused(415, "bad_encoding", "Content-Encoding must be gzip, or absent.")
    return encoding.endswith("gzip")


async def receive(request: web.Request, room: Room, place: Place) -> bytes:
    if (request.content_length or 0) > BODY_BYTES_MAX:
        raise too_large()
    body = BytesIO()
    try:
        async with asyncio.timeout(_UPLOAD_TIMEOUT_S) as place.timeout:
            place.slow_at = monotonic() + 1
            async for chunk in request.content.iter_any():
                now = monotonic()
                place.slow_at = min(now + 1, place.slow_at + len(chunk) / _PACE_BYTES_PER_S)
                room.claim(place, body.write(chunk))
                if body.tell() > BODY_BYTES_MAX:
                    raise too_large()
    except TimeoutError:
        if place.is_evicted:
            raise _busy() from None
        message = f"The body did not arrive within {_UPLOAD_TIMEOUT_S} s."
        raise RequestRefused(408, "cut_short", message) from None
    except (ConnectionError, web.RequestPayloadError):
        raise RequestRefused(400, "cut_short", "The body was cut short.") from None
    finally:
        place.timeout = None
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
