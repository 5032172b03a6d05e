"""The result of `failures`. Its fields are its JSON."""

from typing import Literal

from msgspec import Struct

from ...analytics.summary import Spending


class Trend(Struct, frozen=True):
    """The mode's rate among the outputs of each half of the period's time."""

    direction: Literal["rising", "falling", "unclear"]
    earlier: float
    later: float


class Concentration(Struct, frozen=True):
    slice: str
    # The mode's rate among the slice's outputs, and among all others.
    rate: float
    rate_elsewhere: float


class TypicalCase(Struct, frozen=True):
    case_id: str
    reason: str


class FailureMode(Struct, frozen=True, kw_only=True):
    title: str
    grader: str
    # Those that its reasons share. A mode that is not made of reasons has none.
    words: list[str]
    count: int
    vetoed: int
    # Of the failing outputs, weighted. None where sampling allows no rates.
    share: float | None
    trend: Trend | None
    slices: list[Concentration]
    typical: list[TypicalCase]
    case_ids: list[str]
    # Of the same cases, since an id can be reused.
    case_keys: list[str]


class Failures(Struct, frozen=True, kw_only=True):
    cases: int
    failed: int
    # Largest first. A case with several faults is in several.
    modes: list[FailureMode]
    # The ids of the failing cases that are in no mode.
    ungrouped: list[str]
    # These are not known to be good, and are in no mode either.
    review: int
    incomplete: int
    pending: int
    in_other_periods: int
    # The run was killed, or is still going.
    unfinished: bool
    # What embeddings and titles took, if they were asked for, and which titles failed.
    judges: Spending | None = None
    warnings: list[str] = []
