"""Times on the command line."""

from typing import Any

import click

from ...schemas import times
from ...schemas.times import Timestamp


class Moment(click.ParamType):
    """A time in ISO 8601, or a span: so long ago, or so long `ahead`."""

    name = "TIME"

    def __init__(self, *, ahead: bool = False) -> None:
        self._ahead = ahead

    def convert(self, value: str, param: Any, ctx: Any) -> Timestamp:
        try:
            return times.parsed(value, ahead=self._ahead)
        except ValueError as error:
            self.fail(str(error))
