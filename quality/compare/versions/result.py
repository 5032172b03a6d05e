"""The result of comparing two versions. Its fields are its JSON, and its text is masked."""

from typing import Literal

from msgspec import Struct

Winner = Literal["better", "worse", "undecided"]


class RateChange(Struct, frozen=True):
    """In pass rate, new less old. There is no estimate where sampling allows no rates."""

    estimate: float | None
    low: float
    high: float

    @property
    def verdict(self) -> Winner:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "undecided"


class ComparedRate(Struct, frozen=True, kw_only=True):
    # "overall", a grader's name, or a slice such as "language=fi".
    name: str
    verdict: Winner
    difference: RateChange
    # The change over all cases, where some new ones have no partner. The verdict allows for it.
    all_cases: RateChange | None
    # Weighted. A case with no result has not passed.
    old_rate: float | None
    new_rate: float | None
    old_cases: int
    new_cases: int


class ComparedVersion(Struct, frozen=True, kw_only=True):
    name: str
    cases: int
    # By disposition, and "pending".
    dispositions: dict[str, int]
    vetoed: int
    # Incomplete, or passed while an optional grader erred.
    incomplete: int
    # The outputs that its cases stand for. Without sampling, just themselves.
    outputs: float
    # Where cases are paired: those with no partner, and how many of them did not pass.
    unpaired: int = 0
    unpaired_not_passed: int = 0


class NewVeto(Struct, frozen=True, kw_only=True):
    """A veto on cases with no partner that has it; with no pairs, one that is new or commoner."""

    reason: str
    grader: str | None
    count: int
    # The first hundred.
    case_ids: list[str]
    # Where the old version has this veto too: the rules, tools or kinds of secret that are new.
    faults: list[str] = []


class FlippedSide(Struct, frozen=True):
    case_id: str
    case_key: str
    disposition: str
    vetoed: bool
    # The graders that failed it.
    failed: list[str]
    # The start of it. None past the first flips, or if the log no longer has it.
    output: str | None


class FlippedCase(Struct, frozen=True, kw_only=True):
    input: str | None
    old: FlippedSide
    new: FlippedSide


class UnequalMix(Struct, frozen=True, kw_only=True):
    """The value of a slice whose share differs most between the two versions' traffic."""

    slice: str
    old_share: float
    new_share: float
    # The overall difference, if both had the same mix of this slice's values.
    at_equal_mix: RateChange


class VersionComparison(Struct, kw_only=True):
    # A new veto makes it "worse", whatever the rates.
    verdict: Winner
    # By the overall rate alone, allowing for an unequal mix of slices and for unpaired cases.
    rate_verdict: Winner
    difference: RateChange
    worse_slices: list[str]
    new_vetoes: list[NewVeto]
    # If undecided: about how many more cases would decide, should the rates stay as they are.
    more_cases: int | None

    old: ComparedVersion
    new: ComparedVersion
    overall: ComparedRate
    # The worst first.
    graders: list[ComparedRate]
    slices: list[ComparedRate]
    # Pairs that no longer pass or have a new veto, vetoes first; and those that now pass.
    regressions: list[FlippedCase]
    improvements: list[FlippedCase]

    # With none, the two sides are compared as independent samples.
    pairs: int
    # Of the pairs, how many count apart: a conversation or a set of copies counts once.
    independent_pairs: int
    # The log is live, so the intervals hold however often one looks.
    polled: bool
    unequal_mixes: list[UnequalMix]
    # As in `overall`.
    all_cases: RateChange | None
    # Slices that only one version has, less those that all its cases have.
    one_sided_slices: list[str]
    # Slices with too few cases on a side, and names of slices with too many values.
    slices_not_compared: list[str]
    # Why the measurement is incomplete. Each is a sentence.
    gaps: list[str]
    # The gaps that the gate would allow too. They only widen the intervals.
    allowed_gaps: list[str]
    # Cases under another policy or grader version, and those that lack the slice of `--by`.
    under_other_versions: int = 0
    in_neither: int = 0

    def __bool__(self) -> bool:
        """Whether the command would exit 0."""
        return not (self.verdict == "worse" or self.worse_slices or self.gaps)
