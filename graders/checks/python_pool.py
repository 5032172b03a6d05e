"""The child processes of one `python` grader. Each has one case at a time, under a time limit."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue

from ...schemas import jsontext
from ...schemas.jsontext import Json, JsonObject
from ..errors import GradingError

START_S_MAX = 60
# After so many hangs in a row, cases get an error at once until the pause is over.
HANGS_MAX = 5
PAUSE_S = 30
REPLY_BYTES_MAX = 16 * 1024 * 1024

_CHILD = Path(__file__).with_name("python_child.py")


class Child:
    def __init__(self, environment: dict[str, str], folder: str) -> None:
        self._channel, theirs = socket.socketpair()
        self._replies = self._channel.makefile("rb")
        watched, self._lifeline = os.pipe()
        try:
            # -P keeps this folder off the path. What the code prints is dropped: it is unmasked.
            self._process = subprocess.Popen(
                [sys.executable, "-P", _CHILD, str(theirs.fileno()), str(watched)],
                pass_fds=(theirs.fileno(), watched),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=environment,
                cwd=folder,
                start_new_session=True,
            )
        except OSError:
            os.close(self._lifeline)
            raise
        finally:
            theirs.close()
            os.close(watched)

    def ask(self, request: Json, timeout_s: float) -> JsonObject:
        self._channel.settimeout(timeout_s)
        try:
            self._channel.sendall(jsontext.dumps(request) + b"\n")
            line = self._replies.readline(REPLY_BYTES_MAX)
        except TimeoutError:
            raise GradingError("timeout", f"The code did not return in {timeout_s:g} s.") from None
        except OSError:
            line = b""
        if len(line) == REPLY_BYTES_MAX:
            raise GradingError("past_limit", "The code returned more than the limit of 16 MiB.")
        if not line.endswith(b"\n"):
            raise GradingError("crashed", "The code crashed or ended its process.")
        return jsontext.loads(line)

    def is_running(self) -> bool:
        return self._process.poll() is None

    def kill(self) -> None:
        """Kill the process, and every process that it started."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def end(self) -> None:
        self.kill()
        self._process.wait()
        self._replies.close()
        self._channel.close()
        os.close(self._lifeline)


class HangBreaker:
    """Stops code that always hangs from costing every case its time limit."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._answers = 0
        self._hangs = 0
        self._paused: GradingError | None = None
        self._probe_at = 0.0

    def admit(self) -> int:
        """Raise while paused. After each pause one case goes through, as a probe."""
        with self._lock:
            if self._paused:
                if self._clock() < self._probe_at:
                    raise GradingError(self._paused.code, str(self._paused))
                self._probe_at = self._clock() + PAUSE_S
            return self._answers

    def answered(self) -> None:
        with self._lock:
            self._answers += 1
            self._hangs, self._paused = 0, None

    def hung(self, answers_when_admitted: int) -> None:
        with self._lock:
            # If other cases were answered meanwhile, the fault lies with this one alone.
            self._hangs += self._answers == answers_when_admitted
            is_stuck = self._hangs >= HANGS_MAX
        if is_stuck:
            problem = f"The code hung on {HANGS_MAX} cases in a row, so it is tried only every"
            self.pause(GradingError("paused", f"{problem} {PAUSE_S} s."))

    def pause(self, cause: GradingError) -> None:
        with self._lock:
            self._paused, self._probe_at = cause, self._clock() + PAUSE_S


class Pool:
    """Threads do the waiting, so it serves any event loop and any number of callers."""

    def __init__(
        self, code: JsonObject, environment: dict[str, str], timeout_s: float, size: int
    ) -> None:
        self._code = code
        self._environment = environment
        self._timeout_s = timeout_s
        self._size = size
        self._breaker = HangBreaker()
        self._threads = ThreadPoolExecutor(size, "python-grader")
        self._idle: SimpleQueue[Child] = SimpleQueue()
        self._children: set[Child] = set()
        self._is_closed = False

    async def ask_all(self, requests: Sequence[Json]) -> list[JsonObject | Exception]:
        replies: dict[int, JsonObject | Exception] = {}
        waiting = list(enumerate(requests))[::-1]

        def work() -> None:
            with suppress(IndexError):
                while True:
                    index, request = waiting.pop()
                    try:
                        replies[index] = self._ask(request)
                    except Exception as error:
                        replies[index] = error

        loop, threads = asyncio.get_running_loop(), min(self._size, len(requests))
        working = [loop.run_in_executor(self._threads, work) for _ in range(threads)]
        try:
            await asyncio.gather(*working)
        finally:
            # When the caller is cancelled, the threads stop after their current case.
            waiting.clear()
        return [replies[index] for index in range(len(requests))]

    def close(self) -> None:
        self._is_closed = True
        for child in list(self._children):
            child.kill()
        self._threads.shutdown()
        for child in list(self._children):
            self._end(child)

    def _ask(self, request: Json) -> JsonObject:
        admitted = self._breaker.admit()
        if self._is_closed:
            raise GradingError("stopped", "The grader was stopped.")
        child = self._idle_child() or self._start()
        try:
            reply = child.ask(request, self._timeout_s)
        except Exception as error:
            self._end(child)
            if isinstance(error, GradingError) and error.code == "timeout":
                self._breaker.hung(admitted)
            raise
        self._breaker.answered()
        self._idle.put(child)
        return reply

    def _idle_child(self) -> Child | None:
        with suppress(Empty):
            while not (child := self._idle.get_nowait()).is_running():
                self._end(child)
            return child
        return None

    def _start(self) -> Child:
        child = Child(self._environment, self._code["folder"])
        self._children.add(child)
        try:
            reply = child.ask(self._code, START_S_MAX)
            if not reply:
                return child
            problem = "{raised}{where}: {message}".format_map(reply)
        except GradingError as error:
            problem = str(error)
        self._end(child)
        failure = GradingError("load_failed", f"The code did not load. {problem}")
        self._breaker.pause(failure)
        raise failure

    def _end(self, child: Child) -> None:
        self._children.discard(child)
        child.end()
