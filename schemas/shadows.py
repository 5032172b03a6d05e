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
    was_vetoed: bool = False
    # The graders that erred, and those whose grade this policy needs but the case never got.
    missing: list[str] = []
    # That of the decision, so that running it again makes the same record.
    at: Timestamp
