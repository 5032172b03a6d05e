"""What a person says of a case, as opposed to what the policy does with it."""

from typing import Literal

from .records import Record
from .times import Timestamp


class Label(Record, frozen=True, kw_only=True):
    """One person's verdict on one criterion of a case. Their later one corrects it."""

    id: str
    case_key: str
    # A grader's name, or "disposition" for the whole policy.
    criterion: str
    label: Literal["pass", "fail"]
    by: str
    rationale: str = ""
    # The decision that was current when it was given.
    decision_id: str | None = None
    # Given on the audit route before the verdict was shown. Only these are a random sample.
    blind: bool = False
    mark: Literal["appeal", "confirmed_miss"] | None = None
    at: Timestamp
