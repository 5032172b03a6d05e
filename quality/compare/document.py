"""Puts a comparison into words, with the unexplained changes first."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...reporting.document import Bars, Document, Plot, TextTable, filled_table, listed
from ...reporting.wording import counted
from ...schemas.records import DISPOSITIONS
from ..statistics.intervals import rate
from ..wording import shown_p, shown_slices, shown_spending
from .comparison import Change, Comparison, Side


def comparison_document(found: Comparison) -> Document:
    total = found.same + found.not_compared + len(found.changes)
    counts = {
        **({"Not compared": found.not_compared} if found.not_compared else {}),
        "Same": found.same,
        "Intentional": len(found.intentional),
        "Unexplained": len(found.unexplained),
    }
    told = ", ".join(f"{count:,} {name.lower()}" for name, count in counts.items())
    document = Document("compare", f"{counted(total, 'case')}: {told}.", found.checks)
    document.tables = [
        _changes("Unexplained", [one for one in found.changes if one.rationale is None]),
        _kinds(found),
        _mcnemar(found),
        _changes("Intentional", [one for one in found.changes if one.rationale is not None]),
    ]
    moves = Counter((_state(c.was), _state(c.now)) for c in found.changes if not c.false_accepts)
    rates = [(f"{was} → {now}", rate(count, total)) for (was, now), count in moves.most_common()]
    document.plots = [Plot("Share of the cases that moved, with 95% intervals", rates)]
    document.bars = [Bars("The changed cases", list(_before_and_after(found.changes)))]
    document.figures = {name: f"{count:,}" for name, count in counts.items()}
    document.notes = [*_notes(found), *found.notes]
    return document


def _state(side: Side) -> str:
    return f"{side.disposition} (veto)" if side.vetoed else side.disposition


def _reason(side: Side) -> str:
    return (
        f"{side.reason.code} from {side.reason.grader}" if side.reason.grader else side.reason.code
    )


def _changes(title: str, changes: Sequence[Change]) -> TextTable:
    """Cases that now pass come first, since those could let a bad output through."""
    ordered = sorted(changes, key=lambda one: one.now.disposition != "pass")
    columns = {
        "Case": [one.id for one in ordered],
        "Was": [_state(one.was) for one in ordered],
        "Now": [_state(one.now) for one in ordered],
        "Label": [one.label or "" for one in ordered],
        "Slices": [shown_slices(one.slices) for one in ordered],
        "What changed": [
            "; ".join(f"{name}: {was} → {now}" for name, (was, now) in one.grades.items())
            or f"{_reason(one.was)} → {_reason(one.now)}"
            for one in ordered
        ],
        "New false accept by": [", ".join(one.false_accepts) for one in ordered],
        "Rationale": [one.rationale or "" for one in ordered],
    }
    return filled_table(title, columns)


def _kinds(found: Comparison) -> TextTable:
    every = Counter((one.was, one.now) for one in found.changes)
    open_ = Counter((one.was, one.now) for one in found.changes if one.rationale is None)
    rows = [
        [_state(was), _reason(was), _state(now), _reason(now), f"{count:,}", f"{open_[was, now]:,}"]
        for (was, now), count in every.most_common()
    ]
    headers = ["Was", "Because", "Now", "Because", ">Cases", ">Unexplained"]
    return TextTable("Kinds of change", headers, rows)


def _mcnemar(found: Comparison) -> TextTable:
    rows = [
        [
            one.criterion,
            one.label,
            *(f"{count:,}" for count in (one.only_old_right, one.only_new_right, one.undecided)),
            shown_p(one.p),
        ]
        for one in found.mcnemar
    ]
    headers = ["Grader", "Labelled", ">Only old is right", ">Only new is right", ">Undecided", ">p"]
    return TextTable("Against the labels (McNemar's test)", headers, rows, whole=True)


def _before_and_after(changes: Sequence[Change]) -> Iterator[tuple[str, dict[str, int]]]:
    for name, sides in (("Was", [c.was for c in changes]), ("Now", [c.now for c in changes])):
        if counts := Counter(side.disposition for side in sides):
            yield name, {one: counts[one] for one in DISPOSITIONS if counts[one]}


def _notes(found: Comparison) -> Iterator[str]:
    yield f"Old policy: {found.old}. New: {'the same' if found.new == found.old else found.new}."
    for name, count in found.regraded.items():
        yield f"{name} has changed, and has another outcome on {counted(count, 'case')}."
    if found.changes and any(one.p > 0.05 for one in found.mcnemar):
        yield "A large p does not show that the two are equally good."
    if found.unexplained:
        yield 'If a change is meant, approve it with a rationale: see "vetoline compare --help".'
    if unused := [str(number) for number in found.unused_approvals]:
        yield f"Approvals that cover nothing, by their place in the file: {listed(unused)}."
    if found.judges:
        yield shown_spending(found.judges)
