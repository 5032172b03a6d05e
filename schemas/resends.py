"""What marks a dead letter as dealt with, since nothing in the log is rewritten."""

from .records import Record
from .times import Timestamp


class Resend(Record, frozen=True, kw_only=True):
    """A dead letter was read after all, and its cases were sent for grading."""

    letter_id: str
    case_keys: list[str]
    at: Timestamp
