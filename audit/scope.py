"""Which decisions a replay, a shadow run or a retry is about."""

from collections.abc import Sequence, Set
from dataclasses import dataclass

from ..review.history import find_cases
from ..schemas.errors import UserError
from ..schemas.records import Decision
from ..schemas.times import Timestamp
from ..streams.log import Log


@dataclass(frozen=True)
class Scope:
    # Their keys, and the partitions that hold them. None is all.
    cases: Set[str] | None = None
    partitions: Set[int] | None = None
    # When it was decided: from `since`, and before `until`.
    since: Timestamp | None = None
    until: Timestamp | None = None

    @property
    def only_key(self) -> str | None:
        """The key of the only case, if there is just one, for `Log.read` to filter by."""
        return next(iter(self.cases)) if self.cases and len(self.cases) == 1 else None

    def has_case(self, case_key: str) -> bool:
        return self.cases is None or case_key in self.cases

    def has_time(self, at: Timestamp) -> bool:
        return at >= (self.since or "") and (self.until is None or at < self.until)

    def has(self, decision: Decision) -> bool:
        return self.has_case(decision.case_key) and self.has_time(decision.decided_at)


EVERYTHING = Scope()


async def scope_in(
    log: Log, cases: Sequence[str], since: Timestamp | None, until: Timestamp | None
) -> Scope:
    partitions: dict[str, int] = {}
    for wanted in cases:
        if not (found := await find_cases(log, wanted)):
            raise UserError(
                f'There is no case "{wanted}". Give its id, its key or a decision\'s id.'
            )
        partitions |= found
    # Of a store's runs, more than one can hold the same case.
    holding = set(partitions.values()) if cases and log.host == "kafka" else None
    return Scope(set(partitions) or None, holding, since, until)
