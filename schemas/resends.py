"""What marks a dead letter as dealt with, since nothing in the log is rewritten."""

from .records import Record
from .times import Timestamp


class Resend(Record, frozen=True, kw_only=True):
    """A dead letter was sent again, or dismissed."""

    letter_id: str
    # The cases that were read from it. There are none where it went on as it was.
    case_keys: list[str]
    dismissed_by: str | None = None
    at: Timestamp
