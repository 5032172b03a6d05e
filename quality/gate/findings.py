"""Whether the evidence on a candidate meets the policy's `gate`.

Whatever is not known counts against the candidate. Every slice and every stratum must clear by
itself, which needs no correction for their number.
"""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from math import ceil, inf
from typing import Literal, NamedTuple

from msgspec.structs import replace

from ...readers import SKIP_REASONS
from ...reporting.wording import counted, percent
from ..wording import shown_bound, shown_limit
from .evidence import GateEvidence
from .parts import GatePart, Slice
from .pass_bound import Bound, Correction, Stratum, bound_of, hidden_by_sampling, veto_rate_upper

Code = Literal[
    "vetoes",
    "veto_rate",
    "failures",
    "review_rate",
    "pass_rate",
    "incomplete_rate",
    "unreadable",
    "pending",
    "no_data",
    "needs_labels",
    # These shut the gate whatever its limits.
    "frozen",
    "lost",
    "monitor_silent",
    "unfinished_run",
    "failed_grade",
    "policy_changed",
    "never_applied",
    "only_info",
    "confirmed_miss",
    "objection",
    "failed_calls",
    "sampled_veto",
    "unsliced_veto",
]

# Sums of weights are not exact, and a rate that equals its limit is within it.
_ROUNDING = 1e-12
_CURES = {
    "incomplete_rate": ' Mend the cause, and run "vetoline retry".',
    "pending": " Wait, or on live traffic leave the last minutes out with --until 5m.",
}


class Corrected(NamedTuple):
    """How the bound allows for the judges' errors."""

    by: Correction
    # For a calibration, by each part's slice.
    odds_missed: Mapping[Slice | None, float] = {}
    why_no_calibration: str = ""


class GateFinding(NamedTuple):
    # The reason that it gives if it does not hold.
    code: Code
    # Whole sentences, with the cure if it does not hold.
    message: str
    # The grader or the sampling rate that it is about.
    about: str = ""
    holds: bool = False
    slice: str | None = None
    bound: Bound | None = None

    @property
    def where(self) -> str:
        return ", ".join(filter(None, [self.slice, self.about]))


def findings_of(evidence: GateEvidence, corrected: Corrected) -> Iterator[GateFinding]:
    for part in evidence.parts:
        incomplete = _incomplete(evidence, part)
        if part.cases > part.counts["pending"].cases:
            found = [
                *([] if part.slice else [_vetoes(evidence)]),
                incomplete,
                *_rates(evidence, part),
                *_bounds(evidence, part, corrected),
            ]
        else:
            found = [_no_data(evidence, part), *([] if incomplete.holds else [incomplete])]
        yield from (one._replace(slice=part.name) for one in found)


def _no_data(evidence: GateEvidence, part: GatePart) -> GateFinding:
    if part.slice or evidence.candidate.slices:
        message = 'No case in this slice has been decided. "vetoline report" shows the slices.'
        return GateFinding("no_data", message)
    return GateFinding("no_data", "No case has been decided.")


def _vetoes(evidence: GateEvidence) -> GateFinding:
    count, limit = evidence.vetoes, evidence.gate.max_vetoes
    message = f"{count:,}, with {limit:,} allowed{evidence.examples(evidence.vetoed)}."
    return GateFinding("vetoes", message, holds=count <= limit)


def _rates(evidence: GateEvidence, part: GatePart) -> Iterator[GateFinding]:
    """With no pass rate to meet, only a limit can allow a case that does not pass."""
    gate = evidence.gate
    is_strict = gate.min_pass_rate is None and not part.slice
    if is_strict:
        failed = evidence.current.having(lambda x: x.disposition == "fail" and not x.vetoed)
        message = f"{failed.size():,}, with 0 allowed{evidence.examples(failed)}."
        cure = " To allow some, set gate.minPassRate." if failed.size() else ""
        yield GateFinding("failures", message + cure, holds=not failed.size())
    if is_strict or gate.max_review_rate is not None:
        review, limit = part.counts["review"], gate.max_review_rate or 0
        holds = (share := review.weight / part.weight) <= limit + _ROUNDING
        message = _against_limit(f"{review.cases:,}", part.cases, share, limit)
        cure = "" if holds else " Override them, or set gate.maxReviewRate."
        yield GateFinding("review_rate", message + cure, holds=holds)


def _incomplete(evidence: GateEvidence, part: GatePart) -> GateFinding:
    """Unreadable, skipped and pending outputs count as incomplete.

    The code names the cause that takes the running total past the limit.
    """
    incomplete, pending = part.counts["incomplete"], part.counts["pending"]
    counts = {
        "incomplete": incomplete.cases,
        "unreadable": evidence.unreadable,
        **evidence.skipped,
        "pending": pending.cases,
        "not yet taken in": evidence.not_taken_in,
    }
    causes: dict[Code, float] = {
        "incomplete_rate": incomplete.weight,
        "unreadable": evidence.ungraded,
        "pending": pending.weight + evidence.not_taken_in,
    }
    caseless, limit = evidence.ungraded + evidence.not_taken_in, evidence.gate.max_incomplete_rate
    shares = [so_far / (part.weight + caseless or 1) for so_far in accumulate(causes.values())]
    kinds = ", ".join(f"{n:,} {word}" for word, n in counts.items() if n) or "0"
    message = _against_limit(kinds, part.cases + caseless, shares[-1], limit)
    for code, share in zip(causes, shares, strict=True):
        if share > limit + _ROUNDING:
            message += _CURES.get(code, "")
            if evidence.unreadable:
                message += ' "vetoline retry --dead-letters --list" shows what could not be read.'
            message += "".join(f" Not graded: {SKIP_REASONS[why]}." for why in evidence.skipped)
            return GateFinding(code, message)
    return GateFinding("incomplete_rate", message, holds=True)


def _against_limit(some: str, total: int, share: float, limit: float) -> str:
    return f"{some} of {total:,} ({percent(share)}), with {shown_limit(limit)} allowed."


def _bounds(evidence: GateEvidence, part: GatePart, corrected: Corrected) -> Iterator[GateFinding]:
    gate = evidence.gate
    target, veto_limit = gate.min_pass_rate, gate.max_veto_rate
    if target is None and veto_limit is None:
        return
    if not part.strata:
        message = "No case is in the random sample, or none since the last change."
        yield GateFinding("no_data", message)
        return
    alpha = 1 - gate.confidence
    slices = part.narrows(evidence.candidate.slices)
    hidden = hidden_by_sampling(evidence.samplings, slices, part.strata, evidence.screened, alpha)
    unseen = hidden + evidence.ungraded + evidence.not_taken_in
    seen = sum(stratum.passes.conversations / rate for rate, stratum in part.strata.items())
    seen_share = seen / (seen + unseen)
    if veto_limit is not None:
        upper = max(veto_rate_upper(one, alpha, seen_share) for one in part.strata.values())
        message = (
            f"At most {ceil(upper * 10_000) / 100:.2f}%, with {shown_limit(veto_limit)} allowed."
        )
        yield GateFinding("veto_rate", message, holds=upper <= veto_limit)
    if target is None:
        return
    odds = corrected.odds_missed.get(part.slice, inf)
    for rate, stratum in sorted(part.strata.items(), reverse=True):
        bound = bound_of(stratum, target, alpha, corrected.by, seen_share, odds)
        holds = bound.lower is not None and bound.lower >= target
        may_clear = corrected.by == "audit" and _may_clear(stratum, bound, target)
        said = [f"At least {shown_bound(bound.lower)}, with {shown_limit(target)} needed."]
        if bound.lower is None:
            said = ["Judges take part in it, and no audited case has a blind label."]
        if unseen >= 1:
            said.append(f"Up to {counted(round(unseen), 'output')} unseen count as failing.")
        if not holds and corrected.by == "audit":
            said += _audit_lacks(bound, target, may_clear, corrected.why_no_calibration)
        elif not holds:
            said += _cases_lack(bound, target)
        sampled = "" if part.strata.keys() == {1} else f"sampled at {shown_limit(rate)}"
        code = "needs_labels" if may_clear else "pass_rate"
        yield GateFinding(
            code, " ".join(said), sampled, holds, bound=replace(bound, slice=part.name)
        )


def _may_clear(stratum: Stratum, bound: Bound, target: float) -> bool:
    """Whether more labels could open the gate, without better outputs."""
    labelled = stratum.audit.answered - stratum.barred_audits
    return bound.ceiling * (stratum.audit.confirmed / labelled if labelled else 1) > target


def _cases_lack(bound: Bound, target: float) -> Iterator[str]:
    if (passing := min(bound.pass_rate, bound.passes / bound.cases)) <= target:
        yield f"Only {percent(passing)} pass as graded."
    elif bound.conversations_needed:
        noun = "case" if bound.cases - bound.copies == bound.conversations else "conversation"
        yield f"It needs at least {counted(bound.conversations_needed, f'more passing {noun}')}."


def _audit_lacks(
    bound: Bound, target: float, may_clear: bool, why_no_calibration: str
) -> Iterator[str]:
    if bound.ceiling <= target:
        yield f"Only {percent(bound.ceiling)} could pass, whatever the labels."
        return
    if bound.refuted:
        yield f"People or checks refuted {bound.refuted:,} of {bound.audited:,} audited cases."
    if may_clear and bound.labels_needed is not None:
        needed = max(bound.labels_needed, 1)
        yield f"It needs at least {counted(needed, 'more label')}."
        if waiting := bound.audited - bound.confirmed - bound.refuted:
            queue = 'The audit queue in "vetoline console"'
            yield f"{queue} has {waiting:,}, each refuted until answered."
        if waiting < needed:
            yield "Raise sampling.auditRate, or grade more."
    if why_no_calibration:
        yield f"No calibration can stand in ({why_no_calibration})."
