"""`python` with a function object, as the Python API takes it. It runs in the caller's process."""

import asyncio
from collections.abc import Callable, Sequence
from inspect import signature
from pathlib import Path
from secrets import token_hex

from ...schemas import jsontext
from ...schemas.errors import quoted
from ...schemas.jsontext import Json, JsonObject
from ..config import SettingError, convert
from .python import Python, PythonSettings
from .python_child import reply_to
from .python_code import Code

_PARAMETERS = ("output", "sample", "item")
_OF_CHILD_PROCESSES = ("timeout_s", "processes", "env")


def name_of(function: Callable[..., object]) -> str:
    return getattr(function, "__name__", type(function).__name__)


class PythonFunction(Python):
    def __init__(self, entry: JsonObject, folder: Path) -> None:
        for key in _OF_CHILD_PROCESSES:
            if key in entry:
                raise SettingError(key, "it has no effect on a function object. Leave it out.")
        self._function = entry["function"]
        self._parameters = _parameters_of(self._function)
        # Its globals and closure shape its results, and cannot be digested. So no two loads
        # share a version, and no calibration vouches for code that has changed.
        self._load_id = token_hex(8)
        named = {**entry, "function": name_of(self._function)}
        super().__init__(convert(named, PythonSettings), folder)

    def depends_on(self) -> JsonObject:
        return {"load": self._load_id}

    def _read_code(self) -> Code:
        return Code(None, name_of(self._function), {})

    async def _ask_all(self, requests: Sequence[Json]) -> list[JsonObject | Exception]:
        # As JSON, so that the function cannot change what other graders see.
        lines = map(jsontext.dumps, requests)
        replies = [await asyncio.to_thread(reply_to, line, self._call, {}) for line in lines]
        return [jsontext.loads(reply.encode()) for reply in replies]

    def _call(self, sample: JsonObject, item: JsonObject) -> object:
        known = {"output": sample.get("output_text") or "", "sample": sample, "item": item}
        return self._function(**{name: known[name] for name in self._parameters})


def _parameters_of(function: Callable[..., object]) -> list[str]:
    """Match by name: `"sorry" not in output` would always hold if `output` got the sample."""
    problem = f"name the parameters of {name_of(function)} from {quoted(_PARAMETERS)}."
    try:
        found = signature(function)
        names = [name for name in found.parameters if name in _PARAMETERS]
        found.bind(**dict.fromkeys(names))
    except (TypeError, ValueError):
        raise SettingError("function", problem) from None
    if not names:
        raise SettingError("function", problem)
    return names
