"""The program in which a `python` grader's code runs. It imports nothing of vetoline.

Over a socket it reads one JSON line with the code and then one for each case, and answers each
with a line: a result, or `{"raised", "message", "where"}`.
"""

import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CoroutineType, ModuleType
from typing import Any, SupportsFloat


def main(channel_fd: int, lifeline_fd: int) -> None:
    # A process, since a thread would never run while the code hangs inside a C function.
    if os.fork() == 0:
        os.close(channel_fd)
        os.read(lifeline_fd, 1)  # It returns when vetoline ends, however that happens.
        os.killpg(0, signal.SIGKILL)
    os.close(lifeline_fd)
    os.set_inheritable(channel_fd, False)
    channel = socket.socket(fileno=channel_fd)
    channel.setblocking(True)
    lines = channel.makefile("rb")
    code = json.loads(next(lines))
    files = {_path(code["folder"], file): text for file, text in code["files"].items()}
    grade = None
    try:
        grade, reply = _load(code, files), "{}"
    except BaseException as error:
        reply = _raised(error, files)
    channel.sendall(f"{reply}\n".encode())
    while grade and (line := lines.readline()):
        channel.sendall(f"{reply_to(line, grade, files)}\n".encode())


def reply_to(line: bytes, grade: Callable[..., Any], files: dict[str, str]) -> str:
    try:
        return _result(grade(*json.loads(line)))
    except BaseException as error:
        return _raised(error, files)


def _path(folder: str, file: str) -> str:
    return file if file.startswith("<") else str(Path(folder, file))


def _load(code: dict[str, Any], files: dict[str, str]) -> Callable[..., Any]:
    from_disk = SourceFileLoader.get_code

    # Run the text that the grader's version was made of, even if the file has changed since.
    def get_code(self: SourceFileLoader, fullname: str) -> Any:
        if self.path in files:
            return compile(files[self.path], self.path, "exec")
        return from_disk(self, fullname)

    SourceFileLoader.get_code = get_code
    sys.path.insert(0, code["folder"])
    if code["module"]:
        module = import_module(code["module"])
    else:
        module = sys.modules["grader"] = ModuleType("grader")
        exec(compile(files["<source>"], "<source>", "exec"), vars(module))
    return getattr(module, code["function"])


def _result(value: Any) -> str:
    if isinstance(value, CoroutineType):
        import asyncio

        value = asyncio.run(value)
    pair: Any = value if isinstance(value, tuple) and len(value) == 2 else (value, None)
    score, evidence = pair
    # NumPy's numbers and Decimal count; text that looks like a number does not.
    is_number = isinstance(score, SupportsFloat) and not isinstance(score, str)
    result = {"score": float(score) if is_number else None, "type": type(score).__name__}
    return json.dumps({**result, "evidence": evidence}, default=str)


def _raised(error: BaseException, files: dict[str, str]) -> str:
    places = [
        f" at {Path(frame.f_code.co_filename).name}, line {line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename in files
    ]
    where = places[-1] if places else ""
    return json.dumps({"raised": type(error).__name__, "message": str(error), "where": where})


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
