"""Takes outputs, traces and logs over HTTP, and answers success only once Kafka has them."""

import asyncio
from collections import Counter
from collections.abc import Callable
from functools import partial

from aiohttp import web

from ...readers import Mapping, read_body, read_otlp
from ...readers.reading import Found
from ...schemas import jsontext, times
from ...schemas.errors import Unreadable, UserError
from ..kafka.publisher import Publisher
from ..kafka.sending import Outbox, SendBuffer
from ..notices import Notices
from ..totals import unseen_in
from . import bodies, feedback, replies
from .replies import PROTOBUF, SIGNALS, RequestRefused

# For bodies not yet read as cases, and as much again for cases not yet on Kafka.
_ROOM_BYTES = 32 * 1024 * 1024
# An OpenTelemetry exporter allows 10 s in all, and should have time to hear the 503.
_PATIENCE_S = 8
# Behind a write this old, a request would likely be written and yet run out of patience.
_BEHIND_S = 3
# A larger body is read in a thread, so that the worker's roles and health go on meanwhile.
_INLINE_BYTES_MAX = 1024 * 1024
# Each choice of a call repeats its prompt, so a body's cases can be larger than the body.
_BUFFER_BYTES_MAX = 4 * bodies.BODY_BYTES_MAX

Reader = Callable[..., list[Found]]


class Ingest:
    def __init__(
        self, publisher: Publisher, mapping: Mapping, counts: Counter[tuple[str, str]]
    ) -> None:
        self._outbox = Outbox(publisher)
        self._mapping = mapping
        self._counts = counts
        self._notices = Notices(counts)
        self._unread = bodies.Room(_ROOM_BYTES, _INLINE_BYTES_MAX)
        self._unwritten = bodies.Room(_ROOM_BYTES)
        # One body at a time is unpacked and parsed, which takes several times its size.
        self._reading = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [web.post(path, self._post) for path in ("/v1/outputs", feedback.PATH, *SIGNALS)]

    async def _post(self, request: web.Request) -> web.Response:
        skipped: Counter[str] = Counter()
        buffer = await self._take(request, skipped)
        with self._unwritten.place() as place:
            self._unwritten.claim(place, buffer.size_bytes)
            await self._write(buffer)
        taken = len(buffer.outputs) + len(buffer.spans) + len(buffer.feedback)
        self._counts["outputs", "received"] += len(buffer.outputs)
        self._counts["spans", "received"] += len(buffer.spans)
        self._counts["feedback", "received"] += len(buffer.feedback)
        self._notices.skipped(skipped)
        self._notices.dead_letters(buffer.letters)
        if buffer.letters and not (taken or skipped or request.path in SIGNALS):
            # With nothing else in the body to spare, the client is better told plainly.
            raise _refusal(buffer.letters[0].cause, buffer.letters[0].message)
        return replies.accepted(request, taken, buffer.letters, skipped)

    async def _take(self, request: web.Request, skipped: Counter[str]) -> SendBuffer:
        read = partial(self._read, _reader_for(request), skipped)
        if request.path == feedback.PATH:
            read = feedback.read_feedback
        gzipped = bodies.is_gzipped(request)
        self._check_pace()
        with self._unread.place() as place:
            body = await bodies.receive(request, self._unread, place)
            async with self._reading:
                self._check_pace()
                if gzipped:
                    body = await asyncio.to_thread(bodies.gunzipped, body)
                try:
                    is_small = len(body) <= _INLINE_BYTES_MAX
                    return read(body) if is_small else await asyncio.to_thread(read, body)
                except Unreadable as problem:
                    raise _refusal(problem.cause, str(problem)) from None

    def _check_pace(self) -> None:
        self._unwritten.check()
        if self._outbox.longest_wait_s > _BEHIND_S:
            raise _kafka_away()

    def _read(self, reader: Reader, skipped: Counter[str], body: bytes) -> SendBuffer:
        # A record with no id is named after its body, so a retry makes the same cases.
        position = f"http:{jsontext.digest_bytes(body)[:16]}"
        records = reader(body, position, times.now(), self._mapping, skipped)
        buffer = SendBuffer(unseen=unseen_in(skipped, position, times.now()))
        for record in records:
            buffer.add(record)
            if buffer.size_bytes > _BUFFER_BYTES_MAX:
                raise _refusal("past_limit", "its cases take more than 256 MiB: send fewer at once")
        return buffer

    async def _write(self, buffer: SendBuffer) -> None:
        try:
            async with asyncio.timeout(_PATIENCE_S):
                await self._outbox.send(buffer)
        except TimeoutError:
            raise _kafka_away() from None
        except UserError as error:
            raise RequestRefused(503, "kafka_refused", str(error)) from None


def _reader_for(request: web.Request) -> Reader:
    if request.path not in SIGNALS:
        return read_body
    if request.content_type not in (PROTOBUF, "application/json"):
        message = f"Content-Type must be {PROTOBUF} or application/json."
        raise RequestRefused(415, "bad_content_type", message)
    encoding = "protobuf" if request.content_type == PROTOBUF else "json"
    return partial(read_otlp, signal=SIGNALS[request.path], encoding=encoding)


def _kafka_away() -> RequestRefused:
    return RequestRefused(503, "kafka_away", "Kafka is away or behind. Send it again.")


def _refusal(cause: str, message: str) -> RequestRefused:
    status = 413 if cause == "past_limit" else 400
    return RequestRefused(status, cause, f"The body cannot be read: {message}")
