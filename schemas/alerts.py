"""Alerts, and the freezes that they or people set."""

from typing import Literal

from .records import Record
from .times import Timestamp


class Alert(Record, frozen=True, kw_only=True):
    """Something is wrong with the measurement itself; or it no longer is."""

    id: str
    state: Literal["begin", "end"]
    kind: str
    # What it is about, such as a grader. With the kind, it pairs an end with its beginning.
    subject: str
    message: str
    case_ids: list[str] = []
    at: Timestamp
