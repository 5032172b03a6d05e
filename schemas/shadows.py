"""What another policy would have decided."""

from .records import Disposition, PolicyRef, Reason, Record
from .times import Timestamp


class Shadow(Record, frozen=True, kw_only=True):
    """A shadow policy's answer beside the decision that was made. It is routed nowhere."""

    id: str
    case_id: str
    case_key: str
    decision_id: str
    revision: int
    was: Disposition
    now: Disposition
    vetoed: bool
    reasons: list[Reason]
    policy: PolicyRef
    at: Timestamp
