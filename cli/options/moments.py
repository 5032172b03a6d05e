"""Times on the command line."""

import re
from datetime import UTC, datetime
from typing import Any

import click

from ...schemas import times
from ...schemas.times import Timestamp

_UNITS_S = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class Moment(click.ParamType):
    """A time in ISO 8601, or a span: so long ago, or so long `ahead`."""

    name = "TIME"

    def __init__(self, *, ahead: bool = False) -> None:
        self._sign = 1 if ahead else -1

    def convert(self, value: str, param: Any, ctx: Any) -> Timestamp:
        try:
            if span := re.fullmatch(r"(\d+)([smhd])", value):
                return times.after(times.now(), self._sign * int(span[1]) * _UNITS_S[span[2]])
            moment = datetime.fromisoformat(value)
            return times.timestamp(moment.replace(tzinfo=moment.tzinfo or UTC))
        except (ValueError, OverflowError):
            self.fail("give a span such as 30m, 12h or 7d, or a time such as 2030-01-31T09:00Z.")
