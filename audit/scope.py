"""Which decisions a replay, a shadow run or a retry is about."""

from collections.abc import Set
from dataclasses import dataclass

from ..schemas.records import Decision
from ..schemas.times import Timestamp


@dataclass(frozen=True)
class Scope:
    # Their keys, and the partitions that hold them. None is all.
    cases: Set[str] | None = None
    partitions: Set[int] | None = None
    # When it was decided: from `since`, and before `until`.
    since: Timestamp | None = None
    until: Timestamp | None = None

    @property
    def needle(self) -> str | None:
        """Text that every record in scope has, for `Log.read`."""
        return next(iter(self.cases)) if self.cases and len(self.cases) == 1 else None

    def has_case(self, case_key: str) -> bool:
        return self.cases is None or case_key in self.cases

    def has_time(self, at: Timestamp) -> bool:
        return at >= (self.since or "") and (self.until is None or at < self.until)

    def has(self, decision: Decision) -> bool:
        return self.has_case(decision.case_key) and self.has_time(decision.decided_at)


EVERYTHING = Scope()
