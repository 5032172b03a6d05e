"""Records that wait for a role: whether it has stopped, and whether the judges keep up."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from msgspec import Struct

from ...policy.resolver import LATE_GRADE_WAIT_S
from ...readers.traces.assembler import AGE_MAX_S
from .findings import Kind, Symptom

# Longer than it takes for a killed worker's partitions to pass to another.
_STALL_S_MIN = 30
# Shares of the timeout. They are apart so that the alert does not come and go.
_NEAR, _CLEAR = 0.75, 0.25


class Oldest(NamedTuple):
    """The judge request that has waited longest."""

    age_s: float
    case_key: str


class Backlogs(Struct):
    # By role and partition: the first waiting offset, and for how long it has been the first.
    stuck: dict[str, dict[int, tuple[int, float]]] = {}
    judges: Symptom | None = None

    def add(self, role: str, waiting: Mapping[int, int], passed_s: float) -> None:
        """`waiting` has only the partitions with records left, so quiet is never a stall."""
        before = self.stuck.get(role, {})
        self.stuck[role] = {
            n: (offset, before[n][1] + passed_s if n in before and before[n][0] == offset else 0)
            for n, offset in waiting.items()
        }

    def add_oldest(self, oldest: Oldest | None, timeout_s: float) -> None:
        if oldest is None or oldest.age_s < _CLEAR * timeout_s:
            self.judges = None
        elif oldest.age_s >= _NEAR * timeout_s:
            message = (
                f"A judge request has waited {oldest.age_s:.0f} s, and the timeout is "
                f"{timeout_s:g} s. Add workers, raise concurrency, or lower sampling.rate."
            )
            self.judges = Symptom(Kind.JUDGE_BACKLOG, "judges", message, [oldest.case_key])

    def review(self, timeout_s: float) -> Iterator[Symptom]:
        if self.judges:
            yield self.judges
        for role, partitions in self.stuck.items():
            limit_s = max(timeout_s, _STALL_S_MIN)
            if role == "resolver":  # It commits nothing past a case that is open.
                limit_s += timeout_s + LATE_GRADE_WAIT_S
            elif role == "assembler":  # Nor does this, past a trace that is open.
                limit_s += AGE_MAX_S
            if any(stuck_s >= limit_s for _, stuck_s in partitions.values()):
                message = (
                    f"Records have waited for the role {role} for {limit_s:g} s, and it has taken "
                    "none. No grader reports on them. Start it, or see why it has stalled."
                )
                yield Symptom(Kind.ROLE_STALLED, role, message)
