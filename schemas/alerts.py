"""Alerts, and the freezes that they or people set."""

from typing import Literal, NamedTuple

from .jsontext import JsonObject
from .records import Record
from .times import Timestamp

# The kind of a person's freeze (it begins) and of a person's lifting of freezes (it ends).
FREEZE = "freeze"
# The kind of an alert about records that retention removed unread. It freezes, and never ends.
LOST = "records_lost"


class LostRecords(Record, frozen=True):
    """The offsets of one partition that a role will never read."""

    role: str
    topic: str
    partition: int
    start: int
    stop: int


class Alert(Record, frozen=True, kw_only=True):
    """Something is wrong with the measurement itself; or it no longer is."""

    id: str
    state: Literal["begin", "end"]
    kind: str
    # What it is about, such as a grader. With the kind, it pairs an end with its beginning.
    subject: str
    message: str
    case_ids: list[str] = []
    # Of the same cases, since an id can be reused. Alerts of format 1 have none.
    case_keys: list[str] = []
    # The alert is itself the freeze, so that no crash can leave one without the other.
    freezes: bool = False
    # The person who froze or lifted, and the ids of the freezes that they lifted.
    owner: str | None = None
    lifts: list[str] = []
    lost: list[LostRecords] = []
    at: Timestamp


class Freeze(NamedTuple):
    """It shuts the gate until a person lifts it, even if its alert ends first."""

    alert: Alert
    lift: Alert | None = None


class Checkpoint(Record, frozen=True, kw_only=True):
    """All that the monitor knows, for whichever worker has the role next."""

    # It had seen every decision made before this time. None until it first catches up.
    watched_to: Timestamp | None
    state: JsonObject
    at: Timestamp
