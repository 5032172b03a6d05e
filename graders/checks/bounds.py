"""A `min` and a `max`, both inclusive, each given in the file or by the case."""

from typing import Any

from ...schemas.jsontext import Json, JsonObject
from ..base import AnyGrader
from ..config import SettingError
from ..view import View
from .setting import Setting, bad_value, of


class Bounds:
    """`prefix` is the path to the two keys within the grader, such as `counts.refund.`."""

    def __init__(self, grader: AnyGrader, prefix: str, low: Json, high: Json, kind: Any) -> None:
        if low is None and high is None:
            raise SettingError(prefix.rstrip("."), 'give "min", "max" or both.')
        self._crossed = SettingError(f"{prefix}min", 'it is above "max", so nothing could pass.')
        self._low = Setting(grader, f"{prefix}min", low, of(kind))
        self._high = Setting(grader, f"{prefix}max", high, of(kind))
        if _cross(self._low.fixed, self._high.fixed):
            raise self._crossed

    def broken_by(self, value: float | None, view: View) -> JsonObject | None:
        """The bounds, as evidence, if `value` is outside them or is no number at all."""
        low, high = self._low.get(view), self._high.get(view)
        if value is not None and (low is None or low <= value) and (high is None or value <= high):
            return None
        if _cross(low, high):
            raise bad_value(self._crossed)
        return {"min": low, "max": high}


def _cross(low: float | None, high: float | None) -> bool:
    return low is not None and high is not None and not low <= high
