"""The traffic that a question is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..graders.masking import Masker
from ..schemas.times import Timestamp


@dataclass(frozen=True)
class Candidate:
    # A case must have one of the values under each name.
    slices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # When it was received. The time of its decision would flatter, since passes finish first.
    since: Timestamp | None = None
    until: Timestamp | None = None

    @property
    def is_narrowed(self) -> bool:
        return bool(self.slices or self.since or self.until)

    @property
    def times(self) -> tuple[str, str]:
        """`since` and `until`, with an open end as a text that sorts past every time."""
        return self.since or "", self.until or "~"

    def has_time(self, at: Timestamp) -> bool:
        since, until = self.times
        return since <= at < until

    def described(self) -> str:
        """Such as " in prompt=v8 since 2027-01-31T09:00:00.000Z"; or nothing."""
        slices = " and ".join(f"{name}={'|'.join(values)}" for name, values in self.slices.items())
        parts = {"in": slices, "since": self.since, "until": self.until}
        return Masker().text("".join(f" {word} {text}" for word, text in parts.items() if text))


EVERYTHING = Candidate()
