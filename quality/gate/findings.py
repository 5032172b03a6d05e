"""Whether the evidence on a candidate meets the policy's `gate`.

Whatever is not known counts against the candidate. Every slice and every stratum must clear by
itself, which needs no correction for their number.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import Literal, NamedTuple

from ...analytics.profiles import State
from ...analytics.summary import Count
from ...policy.file import Gate, Sampling
from .pass_bound import Bound, Correction, Stratum, bound_of, hidden_by_sampling, veto_rate_upper

STATES: tuple[State, ...] = ("pass", "fail", "review", "incomplete", "pending")
Code = Literal[
    "no_data",
    "vetoes",
    "veto_rate",
    "failures",
    "incomplete_rate",
    "unreadable",
    "pending",
    "review_rate",
    "pass_rate",
    "needs_labels",
]
# A name and a value.
Slice = tuple[str, str]

# Sums of weights are not exact, and a rate that equals its limit is within it.
_ROUNDING = 1e-12


@dataclass
class GatePart:
    """The whole candidate, or one slice of it."""

    slice: Slice | None = None
    counts: dict[State, Count] = field(default_factory=lambda: {s: Count() for s in STATES})
    # By sampling rate.
    strata: dict[float, Stratum] = field(default_factory=dict)

    @property
    def cases(self) -> int:
        return sum(count.cases for count in self.counts.values())

    @property
    def weight(self) -> float:
        return sum(count.weight for count in self.counts.values())

    def narrows(self, slices: Mapping[str, Sequence[str]]) -> Mapping[str, Sequence[str]]:
        return {**slices, self.slice[0]: [self.slice[1]]} if self.slice else slices


@dataclass
class GateEvidence:
    # The whole comes first.
    parts: list[GatePart]
    slices: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # Each that was in force at some time.
    samplings: Sequence[Sampling] = ()
    vetoes: int = 0
    # The failing cases that are not vetoed.
    failures: int = 0
    # Whether a case that the audit drew has a blind label, or a confirmed miss.
    has_labels: bool = False
    # Outputs whose slices nobody knows, so that they count against every part.
    unreadable: int = 0
    skipped: Mapping[str, int] = field(default_factory=dict)
    not_taken_in: int = 0
    screened: int = 0

    @property
    def lost(self) -> int:
        """The outputs that were given, and will never be cases."""
        return self.unreadable + sum(self.skipped.values())


class GateFinding(NamedTuple):
    # The reason that it gives if it does not hold.
    code: Code
    holds: bool
    part: GatePart
    value: float | None = None
    bound: Bound | None = None
    # The outputs that the strata do not stand for.
    unseen: float = 0


def findings_of(
    gate: Gate,
    evidence: GateEvidence,
    correction: Correction = "none",
    odds_missed: Mapping[Slice | None, float] | None = None,
) -> Iterator[GateFinding]:
    """`odds_missed` is for a calibration that stands in, by each part's slice."""
    for part in evidence.parts:
        has_data = part.cases > part.counts["pending"].cases
        if not has_data:
            yield GateFinding("no_data", False, part)
        if not part.slice and has_data:
            yield GateFinding("vetoes", evidence.vetoes <= gate.max_vetoes, part, evidence.vetoes)
        incomplete = _incomplete(gate, evidence, part)
        if has_data or not incomplete.holds:
            yield incomplete
        if has_data:
            yield from _rates(gate, evidence, part)
            yield from _bounds(
                gate, evidence, part, correction, (odds_missed or {}).get(part.slice, inf)
            )


def _rates(gate: Gate, evidence: GateEvidence, part: GatePart) -> Iterator[GateFinding]:
    """With no pass rate to meet, only a limit can allow a case that does not pass."""
    is_strict = gate.min_pass_rate is None and not part.slice
    if is_strict:
        yield GateFinding("failures", not evidence.failures, part, evidence.failures)
    if is_strict or gate.max_review_rate is not None:
        share = part.counts["review"].weight / part.weight
        holds = share <= (gate.max_review_rate or 0) + _ROUNDING
        yield GateFinding("review_rate", holds, part, share)


def _incomplete(gate: Gate, evidence: GateEvidence, part: GatePart) -> GateFinding:
    """Unreadable, skipped and pending outputs count as incomplete.

    The code names the cause that takes the running total past the limit.
    """
    causes: dict[Code, float] = {
        "incomplete_rate": part.counts["incomplete"].weight,
        "unreadable": evidence.lost,
        "pending": part.counts["pending"].weight + evidence.not_taken_in,
    }
    total = part.weight + evidence.lost + evidence.not_taken_in or 1
    share, so_far = sum(causes.values()) / total, 0.0
    for code, weight in causes.items():
        so_far += weight
        if so_far / total > gate.max_incomplete_rate + _ROUNDING:
            return GateFinding(code, False, part, share)
    return GateFinding("incomplete_rate", True, part, share)


def _bounds(
    gate: Gate, evidence: GateEvidence, part: GatePart, correction: Correction, odds: float
) -> Iterator[GateFinding]:
    target, veto_limit = gate.min_pass_rate, gate.max_veto_rate
    if target is None and veto_limit is None:
        return
    if not part.strata:
        yield GateFinding("no_data", False, part)
        return
    alpha = 1 - gate.confidence
    slices = part.narrows(evidence.slices)
    hidden = hidden_by_sampling(evidence.samplings, slices, part.strata, evidence.screened, alpha)
    unseen = hidden + evidence.lost + evidence.not_taken_in
    seen = sum(stratum.passes.conversations / rate for rate, stratum in part.strata.items())
    seen_share = seen / (seen + unseen)
    if veto_limit is not None:
        upper = max(veto_rate_upper(one, alpha, seen_share) for one in part.strata.values())
        yield GateFinding("veto_rate", upper <= veto_limit, part, upper)
    if target is None:
        return
    for _, stratum in sorted(part.strata.items(), reverse=True):
        bound = bound_of(stratum, target, alpha, correction, seen_share, odds)
        holds = bound.lower is not None and bound.lower >= target
        may_clear = correction == "audit" and _may_clear(stratum, bound, target)
        code = "needs_labels" if may_clear else "pass_rate"
        yield GateFinding(code, holds, part, bound.lower, bound, unseen)


def _may_clear(stratum: Stratum, bound: Bound, target: float) -> bool:
    """Whether more labels could open the gate, without better outputs."""
    labelled = stratum.audit.answered - stratum.barred_audits
    return bound.ceiling * (stratum.audit.confirmed / labelled if labelled else 1) > target
