"""Puts the gate's assessment into words."""

from collections.abc import Iterator
from math import ceil, floor

from msgspec import Struct
from msgspec.structs import replace

from ...graders.masking import Masker
from ...readers import SKIP_REASONS
from ...reporting.document import Condition, Document, Plot, TextTable, listed
from ...reporting.wording import counted, percent
from ..statistics.intervals import Rate
from .findings import STATES, GateFinding, GatePart, State
from .gating import Assessment
from .pass_bound import Bound, Correction

_NAMES = {
    "frozen": "freeze",
    "lost": "lost records",
    "monitor_silent": "monitor",
    "no_data": "data",
    "vetoes": "vetoes",
    "veto_rate": "veto rate",
    "failures": "failures",
    "review_rate": "review rate",
    **dict.fromkeys(("incomplete_rate", "unreadable", "pending"), "incomplete rate"),
    **dict.fromkeys(("pass_rate", "needs_labels"), "pass rate"),
}
_CURES = {
    "incomplete_rate": ' Mend the cause, and run "vetoline retry".',
    "pending": " Wait, or on live traffic leave the last minutes out with --until 5m.",
}


def gate_document(found: Assessment) -> Document:
    whole = found.evidence.parts[0]
    state = "open" if found.is_open else "shut"
    of_run = f" of run {found.run}" if found.run else ""
    about = f"{counted(whole.cases, 'case')}{of_run}{found.candidate.described()}"
    checks = [Condition(name, "fail", message) for _, name, message in _blockers(found)]
    checks += (
        Condition(_name(one), "pass" if one.holds else "fail", _detail(found, one))
        for one in found.findings
    )
    bounds = [(one, one.bound) for one in found.findings if one.bound]
    return Document(
        "gate",
        f"The gate is {state} for {about}.",
        checks,
        tables=[_dispositions(found), _bounds(found, bounds)],
        plots=[
            Plot(
                "Pass rate, down to its lower bound",
                [(_where(one) or "all", _plotted(bound)) for one, bound in bounds],
                found.gate.min_pass_rate,
            )
        ],
        notes=list(_notes(found)),
    )


class ShutReason(Struct):
    code: str
    slice: str | None
    message: str


class GateResult(Struct, kw_only=True):
    """The result of `gate`, which is also its JSON."""

    open: bool
    reasons: list[ShutReason]
    run: int | None
    # By disposition, and "pending". Each slice has its own under the key "cases".
    cases: dict[str, int]
    vetoes: int
    unreadable: int
    skipped: dict[str, int]
    not_taken_in: int
    lost: int
    expired: int
    screened: int
    slices: dict[str, dict[str, dict[str, int]]]
    correction: Correction
    bounds: list[Bound]
    notes: list[str]

    def __bool__(self) -> bool:
        """Whether the command would exit 0."""
        return self.open


def gate_result(found: Assessment) -> GateResult:
    evidence = found.evidence
    reasons = [ShutReason(code, None, text) for code, _, text in _blockers(found)]
    failed = (one for one in found.findings if not one.holds)
    reasons += (ShutReason(one.code, _slice(one.part), _detail(found, one)) for one in failed)
    return GateResult(
        open=found.is_open,
        reasons=reasons,
        run=found.run,
        cases=_counts(evidence.parts[0]),
        vetoes=evidence.vetoes,
        unreadable=evidence.unreadable,
        skipped=dict(evidence.skipped),
        not_taken_in=evidence.not_taken_in,
        lost=found.lost,
        expired=found.noted["expired"],
        screened=evidence.screened,
        slices={_slice(part) or "": {"cases": _counts(part)} for part in evidence.parts[1:]},
        correction=found.correction,
        bounds=[replace(one.bound, slice=_slice(one.part)) for one in found.findings if one.bound],
        notes=list(_notes(found)),
    )


def _counts(part: GatePart) -> dict[str, int]:
    return {state: count.cases for state, count in part.counts.items()}


def _blockers(found: Assessment) -> Iterator[tuple[str, str, str]]:
    """The code, name and message of each cause that shuts the gate whatever the cases show."""
    for freeze in found.freezes:
        yield freeze.code, _NAMES[freeze.code], freeze.message
    if found.is_unfinished:
        message = "The run is still going, or was killed. Let it finish, or run it again."
        yield "unfinished_run", "run", message
    if found.changed:
        message = (
            f"Not graded as these files now say: {', '.join(found.changed)}. Grade or deploy "
            "again, or give the --graders, --policy and --judge that were used."
        )
        yield "policy_changed", "contract", message
    if found.failed_grade_at:
        message = (
            f'The "vetoline grade" of {found.failed_grade_at} has made no run, so this one is from '
            f"before it. Grade again, or name this one with --run {found.run}."
        )
        yield "failed_grade", "last grade", message
    for one in found.blind_spots:
        yield one.code, f"{one.code.replace('_', ' ')} ({one.grader})", one.message


def _slice(part: GatePart) -> str | None:
    return part.slice and Masker().text("=".join(part.slice))


def _where(finding: GateFinding) -> str:
    rate = finding.bound.sampled_at if finding.bound else 1
    is_named = finding.bound and (rate < 1 or len(finding.part.strata) > 1)
    sampled = f"sampled at {100 * rate:g}%" if is_named else None
    return ", ".join(filter(None, [_slice(finding.part), sampled]))


def _name(finding: GateFinding) -> str:
    return _NAMES[finding.code] + (f" ({where})" if (where := _where(finding)) else "")


def _detail(found: Assessment, finding: GateFinding) -> str:
    gate, part = found.gate, finding.part
    if finding.bound:
        return " ".join(_about_bound(found, finding, finding.bound))
    if finding.code == "no_data":
        if part.cases > part.counts["pending"].cases:
            return "No case is in the random sample, or none since the last change."
        if part.slice or found.candidate.slices:
            return 'No case in this slice has been decided. "vetoline report" shows the slices.'
        return "No case has been decided."
    if finding.code == "vetoes":
        return _against_limit(found.evidence.vetoes, gate.max_vetoes, found.vetoed_ids)
    if finding.code == "failures":
        cure = "" if finding.holds else " To allow some, set gate.minPassRate."
        return _against_limit(found.evidence.failures, 0, found.failed_ids) + cure
    if finding.code == "veto_rate":
        upper = ceil((finding.value or 0) * 10_000) / 100
        return f"At most {upper:.2f}%, with {_limit(gate.max_veto_rate)} allowed."
    if finding.code == "review_rate":
        share = f"{part.counts['review'].cases:,} of {part.cases:,} ({percent(finding.value)})"
        cure = "" if finding.holds else " Override them, or set gate.maxReviewRate."
        return f"{share}, with {_limit(gate.max_review_rate)} allowed.{cure}"
    counts = {
        "incomplete": part.counts["incomplete"].cases,
        "unreadable": found.evidence.unreadable,
        **found.evidence.skipped,
        "pending": part.counts["pending"].cases,
        "not yet taken in": found.evidence.not_taken_in,
    }
    total = part.cases + found.evidence.lost + found.evidence.not_taken_in
    kinds = ", ".join(f"{n:,} {word}" for word, n in counts.items() if n) or "0"
    cures = _CURES.get(finding.code, "")
    if found.evidence.unreadable:
        cures += ' "vetoline retry --dead-letters --list" shows what could not be read.'
    cures += "".join(f" Not graded: {SKIP_REASONS[why]}." for why in found.evidence.skipped)
    return (
        f"{kinds} of {total:,} ({percent(finding.value)}), with {_limit(gate.max_incomplete_rate)} "
        f"allowed.{'' if finding.holds else cures}"
    )


def _against_limit(count: int, allowed: int, ids: list[str]) -> str:
    more = count - len(ids)
    which = f": {listed(ids)}{f' and {more:,} more' * bool(more)}" if ids else ""
    return f"{count:,}, with {allowed:,} allowed{which}."


def _about_bound(found: Assessment, finding: GateFinding, bound: Bound) -> Iterator[str]:
    target = found.gate.min_pass_rate or 0
    if bound.lower is None:
        yield "Judges take part in it, and no audited case has a blind label."
    else:
        yield f"At least {_floored(bound.lower)}, with {_limit(target)} needed."
    if finding.unseen >= 1:
        yield f"Up to {counted(round(finding.unseen), 'output')} unseen count as failing."
    if finding.holds:
        return
    if found.correction == "audit" and bound.ceiling <= target:
        yield f"Only {percent(bound.ceiling)} could pass, whatever the labels."
        return
    passing = min(bound.pass_rate, bound.passes / bound.cases)
    if found.correction != "audit" and passing <= target:
        yield f"Only {percent(passing)} pass as graded."
        return
    if bound.conversations_needed:
        noun = "case" if bound.cases - bound.copies == bound.conversations else "conversation"
        yield f"It needs at least {counted(bound.conversations_needed, f'more passing {noun}')}."
    if found.correction != "audit":
        return
    if bound.refuted:
        yield f"People or checks refuted {bound.refuted:,} of {bound.audited:,} audited cases."
    if finding.code == "needs_labels" and bound.labels_needed is not None:
        yield from _about_labels(bound, max(bound.labels_needed, 1))
    if found.why_no_calibration:
        yield f"No calibration can stand in ({found.why_no_calibration})."


def _about_labels(bound: Bound, needed: int) -> Iterator[str]:
    waiting = bound.audited - bound.confirmed - bound.refuted
    yield f"It needs at least {counted(needed, 'more label')}."
    if waiting:
        yield f'The audit queue in "vetoline console" has {waiting:,}, each refuted until answered.'
    if waiting < needed:
        yield "Raise sampling.auditRate, or grade more."


def _dispositions(found: Assessment) -> TextTable:
    def cell(part: GatePart, state: State) -> str:
        count = part.counts[state]
        return f"{count.cases:,} ({percent(count.weight / part.weight)})" if count.cases else "0"

    return TextTable(
        "Dispositions",
        ["Slice", ">Cases", *(f">{state.capitalize()}" for state in STATES)],
        [
            [_slice(part) or "all", f"{part.cases:,}", *(cell(part, state) for state in STATES)]
            for part in found.evidence.parts
            if part.cases
        ],
    )


def _bounds(found: Assessment, bounds: list[tuple[GateFinding, Bound]]) -> TextTable:
    headers = ["Slice", ">Conversations", ">Pass rate", ">Bound as graded"]
    more = {
        "none": [],
        "audit": [">Audits confirmed", ">Bound, by audit"],
        "calibration": [">Bound, by calibration"],
    }[found.correction]
    rows = []
    for finding, bound in bounds:
        row = [_where(finding) or "all", f"{bound.conversations:,}", percent(bound.pass_rate)]
        audit = f"{bound.confirmed:,} of {bound.audited:,}"
        corrected = [audit, _floored(bound.lower)][2 - len(more) :]
        rows.append([*row, _floored(bound.graded_lower), *corrected])
    return TextTable(
        f"Pass rate, at {_limit(found.gate.confidence)} confidence", headers + more, rows
    )


def _plotted(bound: Bound) -> Rate:
    # People's labels can show more good outputs than a strict judge passed.
    value = None if bound.lower is None else max(bound.pass_rate, bound.lower)
    why = "it needs labels" if value is None else None
    return Rate(bound.passes, bound.cases, value, bound.lower or 0, value or 1, "sequence", why)


def _notes(found: Assessment) -> Iterator[str]:
    noted, has_bound = found.noted, found.gate.min_pass_rate is not None
    strata = found.evidence.parts[0].strata.values()
    copies = sum(one.passes.cases - one.distinct.passes.cases for one in strata)
    if copies and (has_bound or found.gate.max_veto_rate is not None):
        yield (
            f"Copies count once in the bound: {counted(copies, 'case')} had the item and sample of "
            "an earlier one. If they come from independent users, set gate.countCopies."
        )
    if found.correction == "calibration":
        yield (
            "A calibration stands in for the audit. The bound is indicative: it takes the "
            "judges to err here as they did on the labelled cases."
        )
    if has_bound and (change := found.change):
        yield f"The bound begins again at {change.at}, with the alert {change.kind}."
    if noted["earlier"]:
        yield (
            f"Left out: {counted(noted['earlier'], 'case')} of other policies or graders, "
            f"{noted['earlier_vetoes']:,} of them vetoed. The vetoes of any that is still deciding "
            "do count."
        )
    if noted["failed_calls"]:
        yield f"In no rate: {counted(noted['failed_calls'], 'model call')} that failed."
    if noted["expired"]:
        yield f"Not counted: {counted(noted['expired'], 'older decision')} that had expired."
    if noted["overridden"]:
        yield f"Passed by a person's override: {counted(noted['overridden'], 'case')}."
    if noted["unmeasured"]:
        cases = counted(noted["unmeasured"], "case")
        against = " The bound counts these as failing." * has_bound
        yield f"Passed while an optional grader erred: {cases}.{against}"
    if found.unapplied and found.candidate.is_narrowed:
        yield f"Required, but applied to none of these cases: {listed(found.unapplied)}."
    if found.evidence.screened:
        yield (
            f"Sampling left out {counted(found.evidence.screened, 'output')}, which only the "
            "checks that can veto saw. Rates are weighted to stand for them."
        )


def _limit(share: float | None) -> str:
    return f"{100 * (share or 0):g}%"


def _floored(share: float | None) -> str:
    """Rounding a lower bound up could show it clearing a target that it misses."""
    return "undefined" if share is None else f"{floor(share * 10_000) / 100:.2f}%"
