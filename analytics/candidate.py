"""The traffic that a gate or a report is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..graders.masking import Masker
from ..schemas.records import Case, Decision
from ..schemas.times import Timestamp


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


def described(candidate: Candidate) -> str:
    """Such as " in prompt=v8 since 2027-01-31T09:00:00.000Z"; or nothing."""
    slices = " and ".join(f"{n}={'|'.join(values)}" for n, values in candidate.slices.items())
    parts = {"in": slices, "since": candidate.since, "until": candidate.until}
    return Masker().text("".join(f" {word} {text}" for word, text in parts.items() if text))
