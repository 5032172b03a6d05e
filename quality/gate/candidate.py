"""The traffic that a gate or a report is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...schemas.records import Case, Decision
from ...schemas.times import Timestamp


@dataclass(frozen=True)
class Candidate:
    # A case must have one of the values under each name.
    slices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # When it was received. The time of its decision would flatter, since passes finish first.
    since: Timestamp | None = None
    until: Timestamp | None = None

    def has_time(self, at: Timestamp) -> bool:
        return at >= (self.since or "") and (self.until is None or at < self.until)

    def has(self, case: Case | Decision) -> bool:
        return self.has_time(case.received_at) and all(
            case.slices.get(name) in values for name, values in self.slices.items()
        )
