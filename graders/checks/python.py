"""`python`: the user's own function scores the case, in another process."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from ...schemas.jsontext import Json, JsonObject
from ..base import IsolatedCheck, Observation, Settings
from ..config import SettingError
from ..errors import GradingError
from ..masking.fragments import without_fragments
from ..view import NotJson, View
from .python_code import SOURCE_FILE, Code, from_import_path, from_source
from .python_pool import HANGS_MAX, Pool
from .setting import Setting, of

# What Python and its libraries need to run. Anything else, such as a key, must be in `env`.
_INHERITED = (
    *("PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "VIRTUAL_ENV", "NLTK_DATA"),
    *("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH"),
)

Finite = Annotated[float, Meta(ge=-1e308, le=1e308)]


class PythonSettings(Settings, frozen=True, kw_only=True):
    source: str | None = None
    function: str | None = None
    pass_threshold: Json = None
    timeout_s: Annotated[float, Meta(gt=0, le=600)] = 5
    # Fewer than the hangs that pause the grader, so that one round of them cannot.
    processes: Annotated[int, Meta(ge=1, lt=HANGS_MAX)] = 2
    # The names of environment variables to pass on.
    env: list[str] = []
    # OpenAI's, accepted and unused.
    image_tag: str | None = None


class Python(IsolatedCheck[PythonSettings]):
    settings_type = PythonSettings
    standards = ("pass_threshold",)
    unversioned = (*IsolatedCheck.unversioned, "timeout_s", "processes", "image_tag")

    def __init__(self, settings: PythonSettings, folder: Path) -> None:
        super().__init__(settings, folder)
        if (settings.source is None) == (settings.function is None):
            raise SettingError("", 'give either "source" or "function".')
        self._folder = folder.resolve()
        try:
            self._code = self._read_code()
        except SettingError as error:
            raise error.under("source" if settings.function is None else "function") from None
        self.template("sample", "{{sample}}")
        self.template("item", "{{item}}")
        self._threshold = Setting(self, "pass_threshold", settings.pass_threshold, of(Finite))
        self._pool: Pool | None = None

    def depends_on(self) -> JsonObject:
        return {"code": self._code.files}

    def files(self) -> dict[str, str]:
        return {path: text for path, text in self._code.files.items() if path != SOURCE_FILE}

    async def observe_all(self, views: Sequence[View]) -> Sequence[Observation | Exception]:
        replies = await self._ask_all([_arguments(view) for view in views])
        return list(map(self._observation_or_error, replies, views))

    async def close(self) -> None:
        pool, self._pool = self._pool, None
        if pool:
            await asyncio.to_thread(pool.close)

    def _read_code(self) -> Code:
        if self.settings.function is None:
            return from_source(self.settings.source or "", self._folder)
        return from_import_path(self.settings.function, self._folder)

    async def _ask_all(self, requests: Sequence[Json]) -> list[JsonObject | Exception]:
        pool = self._pool = self._pool or self._new_pool()
        return await pool.ask_all(requests)

    def _new_pool(self) -> Pool:
        names = (*_INHERITED, *self.settings.env)
        environment = {name: os.environ[name] for name in names if name in os.environ}
        # The order of a set must not differ from one process to the next.
        environment["PYTHONHASHSEED"] = "0"
        code = {**self._code._asdict(), "folder": str(self._folder)}
        return Pool(code, environment, self.settings.timeout_s, self.settings.processes)

    def _observation_or_error(
        self, reply: JsonObject | Exception, view: View
    ) -> Observation | Exception:
        try:
            return reply if isinstance(reply, Exception) else self._observation(reply, view)
        except GradingError as error:
            return error

    def _observation(self, reply: JsonObject, view: View) -> Observation:
        if "raised" in reply:
            message = without_fragments(reply["message"], view.masker)
            raise GradingError("grader_raised", f"{reply['raised']}{reply['where']}: {message}")
        score, threshold = reply["score"], self._threshold.get(view)
        if score is None:
            problem = f"The code returned a {reply['type']} that is not a bool or a finite number."
            raise GradingError("bad_result", problem)
        if threshold is None:
            if not 0 <= score <= 1:
                problem = 'The score is outside 0 to 1. Give "pass_threshold" for another scale.'
                raise GradingError("bad_result", problem)
            threshold = 1.0
        status = "pass" if score >= threshold else "fail"
        evidence: JsonObject = {"pass_threshold": threshold} if status == "fail" else {}
        if reply["evidence"] is not None:
            evidence["details"] = without_fragments(reply["evidence"], view.masker)
        return Observation(status, status, evidence, score)


def _arguments(view: View) -> list[JsonObject]:
    parsed = {} if isinstance(view.output_json, NotJson) else {"output_json": view.output_json}
    return [{**view.sample, **parsed}, view.item]
