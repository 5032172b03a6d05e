"""A worker's log: one line an event, on standard error, with secrets masked and no case text.

An event's `extra={"fields": {...}}` become keys of its line.
"""

import logging
import traceback
from typing import Any

from ..graders.masking import Masker
from ..reporting.wording import printable
from ..schemas import times
from ..schemas.jsontext import as_text


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._masker = Masker()

    def format(self, record: logging.LogRecord) -> str:
        message = self._masker.text(super().format(record))
        line = {"at": times.now(), "level": record.levelname.lower(), "logger": record.name}
        fields = self._masker.value(getattr(record, "fields", {}))
        if self._as_json:
            return as_text({**line, "message": message, **fields})
        pairs = (f"{name}={as_text(value)}" for name, value in fields.items())
        return printable(" ".join([line["at"], line["level"], message, *pairs]))

    def formatException(self, ei: Any) -> str:
        """Where it was raised, but not its message, which may quote a case."""
        kind, _, trace = ei
        return "".join([*traceback.format_tb(trace), kind.__name__ if kind else ""])


def log_to_stderr(*, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.getLogger("vetoline").setLevel(logging.INFO)
