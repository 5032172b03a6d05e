"""Shows the gate's assessment: as its JSON, and as a document."""

from msgspec import Struct

from ...reporting.document import Condition, Document, Plot, TextTable, filled_table
from ...reporting.wording import counted, percent
from ..statistics.intervals import Rate
from ..wording import shown_bound, shown_limit
from .findings import GateFinding
from .gating import Assessment
from .parts import STATES, GatePart, State
from .pass_bound import Bound, Correction

# A condition is named as its code is, but for these.
_NAMES = {
    "frozen": "freeze",
    "lost": "lost records",
    "monitor_silent": "monitor",
    "unfinished_run": "run",
    "policy_changed": "contract",
    "failed_grade": "last grade",
    "no_data": "data",
    "unreadable": "incomplete rate",
    "pending": "incomplete rate",
    "needs_labels": "pass rate",
}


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
    return GateResult(
        open=found.is_open,
        reasons=[ShutReason(x.code, x.slice, x.message) for x in found.findings if not x.holds],
        run=found.run,
        cases=_counts(evidence.parts[0]),
        vetoes=evidence.vetoes,
        unreadable=evidence.unreadable,
        skipped=dict(evidence.skipped),
        not_taken_in=evidence.not_taken_in,
        lost=found.lost,
        expired=evidence.expired,
        screened=evidence.screened,
        slices={part.name or "": {"cases": _counts(part)} for part in evidence.parts[1:]},
        correction=found.correction,
        bounds=[one.bound for one in found.findings if one.bound],
        notes=found.notes,
    )


def gate_document(found: Assessment) -> Document:
    evidence, state = found.evidence, "open" if found.is_open else "shut"
    of_run = f" of run {found.run}" if found.run else ""
    about = f"{counted(evidence.parts[0].cases, 'case')}{of_run}{evidence.candidate.described()}"
    bounds = [(one.where or "all", one.bound) for one in found.findings if one.bound]
    rates = [(where, _plotted(bound)) for where, bound in bounds]
    return Document(
        "gate",
        f"The gate is {state} for {about}.",
        [_condition(one) for one in found.findings],
        tables=[_dispositions(found), _bounds(found, bounds)],
        plots=[Plot("Pass rate, down to its lower bound", rates, evidence.gate.min_pass_rate)],
        notes=found.notes,
    )


def _counts(part: GatePart) -> dict[str, int]:
    return {state: count.cases for state, count in part.counts.items()}


def _condition(one: GateFinding) -> Condition:
    name = _NAMES.get(one.code, one.code.replace("_", " "))
    where = f" ({one.where})" if one.where else ""
    return Condition(name + where, "pass" if one.holds else "fail", one.message)


def _dispositions(found: Assessment) -> TextTable:
    def cell(part: GatePart, state: State) -> str:
        count = part.counts[state]
        return f"{count.cases:,} ({percent(count.weight / part.weight)})" if count.cases else "0"

    return TextTable(
        "Dispositions",
        ["Slice", ">Cases", *(f">{state.capitalize()}" for state in STATES)],
        [
            [part.name or "all", f"{part.cases:,}", *(cell(part, state) for state in STATES)]
            for part in found.evidence.parts
            if part.cases
        ],
    )


def _bounds(found: Assessment, bounds: list[tuple[str, Bound]]) -> TextTable:
    columns = {
        "Slice": [where for where, _ in bounds],
        ">Conversations": [f"{one.conversations:,}" for _, one in bounds],
        ">Pass rate": [percent(one.pass_rate) for _, one in bounds],
        ">Bound as graded": [shown_bound(one.graded_lower) for _, one in bounds],
    }
    if found.correction == "audit":
        columns[">Audits confirmed"] = [f"{x.confirmed:,} of {x.audited:,}" for _, x in bounds]
    if found.correction != "none":
        columns[f">Bound, by {found.correction}"] = [shown_bound(one.lower) for _, one in bounds]
    confidence = shown_limit(found.evidence.gate.confidence)
    return filled_table(f"Pass rate, at {confidence} confidence", columns)


def _plotted(bound: Bound) -> Rate:
    # People's labels can show more good outputs than a strict judge passed.
    value = None if bound.lower is None else max(bound.pass_rate, bound.lower)
    why = "it needs labels" if value is None else None
    return Rate(bound.passes, bound.cases, value, bound.lower or 0, value or 1, "sequence", why)
