"""Reads records ahead in a thread, so that a write takes whatever has arrived since the last.

A fast source thus fills large buffers, and a live one waits only a moment.
"""

import asyncio
import threading
from collections.abc import Callable, Iterable

from ...schemas.records import Case, DeadLetter
from .sending import SendBuffer

_BUFFER_BYTES = 2 * 1024 * 1024
# So that Ctrl-C need not wait for a silent pipe.
_WAIT_S = 0.2
# A write of one record costs this process, the broker and each role as much as one of dozens.
_LINGER_S = 0.02


class Feed:
    def __init__(self, read: Callable[[], Iterable[Case | DeadLetter]]) -> None:
        self._changed = threading.Condition()
        self._buffer = SendBuffer()
        self._ended = False
        self._error: Exception | None = None
        threading.Thread(target=self._fill, args=[read], daemon=True).start()

    async def take(self) -> SendBuffer | None:
        """The next buffer, or None at the end. A reader's error comes after its earlier records."""
        while not await asyncio.to_thread(self._wait):
            pass
        with self._changed:
            buffer, self._buffer = self._buffer, SendBuffer()
            self._changed.notify()
        if buffer.size_bytes:
            return buffer
        if self._error:
            raise self._error
        return None

    def _wait(self) -> bool:
        with self._changed:
            if not self._changed.wait_for(lambda: self._has_more_than(0), _WAIT_S):
                return False
            self._changed.wait_for(lambda: self._has_more_than(_BUFFER_BYTES), _LINGER_S)
            return True

    def _has_more_than(self, size_bytes: int) -> bool:
        return self._ended or self._buffer.size_bytes > size_bytes

    def _fill(self, read: Callable[[], Iterable[Case | DeadLetter]]) -> None:
        try:
            for record in read():
                with self._changed:
                    while self._buffer.size_bytes > _BUFFER_BYTES:
                        self._changed.wait()
                    self._buffer.add(record)
                    self._changed.notify()
        except Exception as error:
            self._error = error
        with self._changed:
            self._ended = True
            self._changed.notify()
