"""The gate's reading in words, and as JSON."""

from collections.abc import Iterator
from math import floor

import msgspec

from ...analytics.candidate import described
from ...graders.masking import Masker
from ...reporting.document import Condition, Document, Plot, TextTable, listed
from ...reporting.wording import counted, percent
from ...schemas.jsontext import JsonObject
from ..statistics.intervals import Rate
from .findings import STATES, Finding, Part, State
from .gating import Reading
from .pass_bound import Bound

_NAMES = {
    "no_data": "data",
    "vetoes": "vetoes",
    "review_rate": "review rate",
    **dict.fromkeys(("incomplete_rate", "unreadable", "pending"), "incomplete rate"),
    **dict.fromkeys(("pass_rate", "needs_labels"), "pass rate"),
}
_CURES = {
    "incomplete_rate": ' Mend the cause, and run "vetoline retry".',
    "unreadable": ' "vetoline retry --dead-letters --list" shows what could not be read.',
    "pending": " Wait, or on live traffic leave the last minutes out with --until 5m.",
}


def gate_report(reading: Reading, run: int | None) -> Document:
    whole = reading.evidence.parts[0]
    state = "open" if reading.is_open else "shut"
    of_run = f" of run {run}" if run else ""
    about = f"{counted(whole.cases, 'case')}{of_run}{described(reading.candidate)}"
    checks = [Condition(name, "fail", message) for _, name, message in _bars(reading)]
    checks += (
        Condition(_name(one), "pass" if one.holds else "fail", _detail(reading, one))
        for one in reading.findings
    )
    bounds = [(one, one.bound) for one in reading.findings if one.bound]
    return Document(
        "gate",
        f"The gate is {state} for {about}.",
        checks,
        tables=[_dispositions(reading), _bounds(reading, bounds)],
        plots=[
            Plot(
                "Pass rate, down to its lower bound",
                [(_where(one) or "all", _plotted(bound)) for one, bound in bounds],
                reading.gate.min_pass_rate,
            )
        ],
        notes=list(_notes(reading)),
    )


def gate_json(reading: Reading, run: int | None) -> JsonObject:
    evidence = reading.evidence
    reasons = [{"code": code, "slice": None, "message": text} for code, _, text in _bars(reading)]
    reasons += (
        {"code": one.code, "slice": _slice(one.part), "message": _detail(reading, one)}
        for one in reading.findings
        if not one.holds
    )
    return {
        "open": reading.is_open,
        "reasons": reasons,
        "run": run,
        **_counts(evidence.parts[0]),
        "vetoes": evidence.vetoes,
        "unreadable": evidence.unreadable,
        "not_taken_in": evidence.not_taken_in,
        "screened": evidence.screened,
        "slices": {_slice(part): _counts(part) for part in evidence.parts[1:]},
        "correction": reading.correction,
        "bounds": [
            {"slice": _slice(one.part), **msgspec.structs.asdict(one.bound)}
            for one in reading.findings
            if one.bound
        ],
        "notes": list(_notes(reading)),
    }


def _counts(part: Part) -> JsonObject:
    return {"cases": {state: count.cases for state, count in part.counts.items()}}


def _bars(reading: Reading) -> Iterator[tuple[str, str, str]]:
    """The code, name and message of each thing that shuts the gate whatever the cases show."""
    for freeze in reading.freezes:
        yield freeze.code, "freeze" if freeze.code == "frozen" else "monitor", freeze.message
    if reading.is_unfinished:
        message = "The run is still going, or was killed. Let it finish, or run it again."
        yield "unfinished_run", "run", message
    if reading.changed:
        message = (
            f"Not graded as these files now say: {', '.join(reading.changed)}. Grade or deploy "
            "again, or give the --graders, --policy and --judge that were used."
        )
        yield "policy_changed", "contract", message


def _slice(part: Part) -> str | None:
    return part.slice and Masker().text("=".join(part.slice))


def _where(finding: Finding) -> str:
    rate = finding.bound.sampled_at if finding.bound else 1
    is_named = finding.bound and (rate < 1 or len(finding.part.strata) > 1)
    sampled = f"sampled at {100 * rate:g}%" if is_named else None
    return ", ".join(filter(None, [_slice(finding.part), sampled]))


def _name(finding: Finding) -> str:
    return _NAMES[finding.code] + (f" ({where})" if (where := _where(finding)) else "")


def _detail(reading: Reading, finding: Finding) -> str:
    gate, part = reading.gate, finding.part
    if finding.bound:
        return " ".join(_about_bound(reading, finding, finding.bound))
    if finding.code == "no_data":
        if part.cases > part.counts["pending"].cases:
            return "No case is in the random sample, or none since the last change."
        if part.slice or reading.candidate.slices:
            return 'No case in this slice has been decided. "vetoline report" shows the slices.'
        return "No case has been decided."
    if finding.code == "vetoes":
        ids, more = reading.vetoed_ids, reading.evidence.vetoes - len(reading.vetoed_ids)
        which = f": {listed(ids)}{f' and {more:,} more' * bool(more)}" if ids else ""
        return f"{reading.evidence.vetoes:,}, with {gate.max_vetoes:,} allowed{which}."
    if finding.code == "review_rate":
        share = f"{part.counts['review'].cases:,} of {part.cases:,} ({percent(finding.value)})"
        return f"{share}, with {_limit(gate.max_review_rate)} allowed."
    counts = {
        "incomplete": part.counts["incomplete"].cases,
        "unreadable": reading.evidence.unreadable,
        "pending": part.counts["pending"].cases,
        "not yet taken in": reading.evidence.not_taken_in,
    }
    total = part.cases + reading.evidence.unreadable + reading.evidence.not_taken_in
    found = ", ".join(f"{n:,} {word}" for word, n in counts.items() if n) or "0"
    cures = _CURES[finding.code]
    if reading.evidence.unreadable and finding.code != "unreadable":
        cures += _CURES["unreadable"]
    return (
        f"{found} of {total:,} ({percent(finding.value)}), with {_limit(gate.max_incomplete_rate)} "
        f"allowed.{'' if finding.holds else cures}"
    )


def _about_bound(reading: Reading, finding: Finding, bound: Bound) -> Iterator[str]:
    target = reading.gate.min_pass_rate or 0
    if bound.lower is None:
        yield "Judges take part in it, and no audited pass has a blind label."
    else:
        yield f"At least {_floored(bound.lower)}, with {_limit(target)} needed."
    if finding.unseen >= 1:
        yield f"Up to {counted(round(finding.unseen), 'output')} unseen count as failing."
    if finding.holds:
        return
    if (passing := min(bound.pass_rate, bound.passes / bound.cases)) <= target:
        yield f"Only {percent(passing)} pass as graded."
        return
    if bound.conversations_needed:
        noun = "case" if bound.cases == bound.conversations else "conversation"
        yield f"It needs at least {counted(bound.conversations_needed, f'more passing {noun}')}."
    if reading.correction != "audit":
        return
    if bound.refuted:
        answered = bound.confirmed + bound.refuted
        yield f"People refuted {bound.refuted:,} of the {answered:,} audited passes that they saw."
    if finding.code == "needs_labels" and bound.labels_needed is not None:
        yield from _about_labels(bound, max(bound.labels_needed, 1))
    if reading.why_no_calibration:
        yield f"No calibration can stand in ({reading.why_no_calibration})."


def _about_labels(bound: Bound, needed: int) -> Iterator[str]:
    waiting = bound.audited - bound.confirmed - bound.refuted
    yield f"It needs at least {counted(needed, 'more label')}."
    if waiting:
        yield f'The audit queue in "vetoline console" has {waiting:,}, each refuted until answered.'
    if waiting < needed:
        yield "Raise sampling.auditRate, or grade more."


def _dispositions(reading: Reading) -> TextTable:
    def cell(part: Part, state: State) -> str:
        count = part.counts[state]
        return f"{count.cases:,} ({percent(count.weight / part.weight)})" if count.cases else "0"

    return TextTable(
        "Dispositions",
        ["Slice", ">Cases", *(f">{state.capitalize()}" for state in STATES)],
        [
            [_slice(part) or "all", f"{part.cases:,}", *(cell(part, state) for state in STATES)]
            for part in reading.evidence.parts
            if part.cases
        ],
    )


def _bounds(reading: Reading, bounds: list[tuple[Finding, Bound]]) -> TextTable:
    headers = ["Slice", ">Conversations", ">Pass rate", ">Bound as graded"]
    more = {
        "none": [],
        "audit": [">Audits confirmed", ">Bound, by audit"],
        "calibration": [">Bound, by calibration"],
    }[reading.correction]
    rows = []
    for finding, bound in bounds:
        row = [_where(finding) or "all", f"{bound.conversations:,}", percent(bound.pass_rate)]
        audit = f"{bound.confirmed:,} of {bound.audited:,}"
        corrected = [audit, _floored(bound.lower)][2 - len(more) :]
        rows.append([*row, _floored(bound.graded_lower), *corrected])
    return TextTable(
        f"Pass rate, at {_limit(reading.gate.confidence)} confidence", headers + more, rows
    )


def _plotted(bound: Bound) -> Rate:
    value = None if bound.lower is None else bound.pass_rate
    why = "it needs labels" if value is None else None
    return Rate(bound.passes, bound.cases, value, bound.lower or 0, value or 1, "sequence", why)


def _notes(reading: Reading) -> Iterator[str]:
    noted, has_bound = reading.noted, reading.gate.min_pass_rate is not None
    if not has_bound:
        yield "The policy has no gate.minPassRate, so failing cases do not shut the gate."
    if reading.correction == "calibration":
        yield (
            "A calibration stands in for the audit. The bound is indicative: it takes the "
            "judges to err here as they did on the labelled cases."
        )
    if has_bound and (change := reading.change):
        yield f"The bound begins again at {change.at}, with the alert {change.kind}."
    if noted["earlier"]:
        yield (
            f"Left out: {counted(noted['earlier'], 'case')} of other policies or graders, "
            f"{noted['earlier_vetoes']:,} of them vetoed."
        )
    if noted["overridden"]:
        yield f"Passed by a person's override: {counted(noted['overridden'], 'case')}."
    if noted["unmeasured"]:
        cases = counted(noted["unmeasured"], "case")
        against = " The bound counts these as failing." * has_bound
        yield f"Passed while an optional grader erred: {cases}.{against}"
    if reading.evidence.screened:
        yield "Rates are weighted to stand for the outputs that sampling left out."


def _limit(share: float | None) -> str:
    return f"{100 * (share or 0):g}%"


def _floored(share: float | None) -> str:
    """Rounding a lower bound up could show it clearing a target that it misses."""
    return "undefined" if share is None else f"{floor(share * 10_000) / 100:.2f}%"
