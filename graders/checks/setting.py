"""A setting that the graders file either gives or takes from each case with a template."""

import re
from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Generic, TypeVar

from msgspec import Meta

from ...schemas import jsontext
from ...schemas.jsontext import Json
from ..base import AnyGrader
from ..config import SettingError, convert
from ..errors import GradingError
from ..templates import Template, has_fields
from ..view import NotJson, View, parse_json

T = TypeVar("T")

Count = Annotated[int, Meta(ge=0)]

_GROUP_OR_FRACTION = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")
_CACHED_MAX = 128
_CACHED_BYTES_MAX = 64 * 1024


class Setting(Generic[T]):
    """`read` parses the value: once at load if it is fixed, and otherwise for each case.

    A setting that was left out is None. The entries of a list may be templates too.
    `read_fixed` replaces `read` where the file's own value is held to more than a case's.
    """

    def __init__(
        self,
        grader: AnyGrader,
        key: str,
        given: Json,
        read: Callable[[Json], T],
        read_fixed: Callable[[Json], T] | None = None,
    ) -> None:
        self._key = key
        self._read = read
        self._is_list = isinstance(given, list)
        self._parts = [
            grader.template(f"{key}[{index}]" if self._is_list else key, part)
            if isinstance(part, str) and has_fields(part)
            else part
            for index, part in enumerate(given if self._is_list else [given])
        ]
        self._is_fixed = not any(isinstance(part, Template) for part in self._parts)
        # The value, where the file gives it.
        self.fixed: Any = None
        if self._is_fixed and given is not None:
            try:
                self.fixed = (read_fixed or read)(given)
            except SettingError as error:
                raise error.under(key) from None

    def get(self, view: View) -> T:
        if self._is_fixed:
            return self.fixed
        values = [part.value(view) if isinstance(part, Template) else part for part in self._parts]
        try:
            value = self._read(values if self._is_list else values[0])
            if view.has_decimal_commas and isinstance(value, int | float | Decimal):
                _refuse_if_ambiguous(values[0])
            return value
        except SettingError as error:
            raise bad_value(error.under(self._key)) from None


def _refuse_if_ambiguous(cell: Json) -> None:
    if isinstance(cell, str) and _GROUP_OR_FRACTION.fullmatch(cell):
        raise SettingError(
            "",
            "in a sheet with semicolons, a number such as 1.200 or 1,200 is ambiguous. "
            "Write it as 1200 or as 1,2.",
        )


def bad_value(error: SettingError) -> GradingError:
    return GradingError("bad_value", f"The case gives an unusable {error}")


def of(kind: Any) -> Callable[[Json], Any]:
    return lambda value: convert(value, kind)


def structured(value: Json) -> Json:
    """A sheet's cell holds a list or an object as JSON text."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        parsed = parse_json(value)
        if isinstance(parsed, NotJson):
            raise SettingError("", f"not valid JSON: {parsed.problem}.")
        return parsed
    return value


def names(value: Json) -> list[str]:
    if value == "":
        raise SettingError("", "it is blank. An empty list is [].")
    return convert(structured(value), list[str])


def cached(read: Callable[[Json], T]) -> Callable[[Json], T]:
    """For what is slow to compile: cases often bring the same schema or pattern."""
    by_text = lru_cache(_CACHED_MAX)(lambda text: read(jsontext.loads(text)))

    def read_once(value: Json) -> T:
        text = jsontext.dumps(value)
        return by_text(text) if len(text) <= _CACHED_BYTES_MAX else read(value)

    return read_once
