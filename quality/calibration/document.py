"""Puts a calibration into words, with the false accepts first."""

from collections import Counter
from collections.abc import Iterator

from ...reporting.document import Bars, Document, Plot, TextTable, filled_table
from ...reporting.wording import counted, percent
from ...schemas.labels import DISPOSITION
from ..statistics.confusion import Outcome
from ..statistics.intervals import Rate
from ..wording import shown_figure, shown_rate, shown_slices, shown_spending, shown_text
from .measures import SLICE_VALUES_MAX, Measure
from .results import CalibrationResult, Measures
from .tables import further_tables

_OUTCOMES: tuple[Outcome, ...] = ("pass", "fail", "abstain", "invalid", "error", "skipped")
_FIGURES = [">False accepts (95%)", ">False rejects (95%)", ">Agreement", ">Kappa"]
_CHARS_MAX = 240
_PLOTTED_VALUES_MAX = 8


def calibration_document(found: CalibrationResult) -> Document:
    if found.canary_faults:
        return _stopped(found)
    parts = found.parts
    cases = sum(part.cases for part in parts.values())
    accepts = sum(part.falsely_accepted for part in parts.values())
    rejects = sum(part.falsely_rejected for part in parts.values())
    headline = "No label could be set beside a verdict"
    if any(one.n for part in parts.values() for one in part.by_criterion().values()):
        headline = f"{counted(accepts, 'false accept')} and {counted(rejects, 'false reject')}"
    document = Document("calibrate", f"{headline} in {counted(cases, 'case')}.", found.checks)
    document.tables = [
        _disagreements(found, "fail", "False accepts"),
        *(
            draw(part, where)
            for draw in (_rates, _reaching, _left_out)
            for where, part in parts.items()
        ),
        _disagreements(found, "pass", "False rejects"),
        *(table for where, part in parts.items() for table in _slices(part, where)),
        *further_tables(found),
        *(_confusion(part, where) for where, part in parts.items()),
    ]
    where, part = list(parts.items())[-1]
    document.plots = [
        Plot(f"False accepts{where}, with 95% intervals", _lines(part, "false_accept")),
        Plot(f"False rejects{where}, with 95% intervals", _lines(part, "false_reject")),
    ]
    document.bars = [_bars(part, f"What each made of the labelled cases{where}")]
    document.figures = {
        "Cases": f"{cases:,}",
        "False accepts": f"{accepts:,}",
        "False rejects": f"{rejects:,}",
        **({"Sent to review": percent(part.review_volume.value)} if part.dispositions else {}),
    }
    document.notes = [*_notes(found), *found.notes]
    return document


def _stopped(found: CalibrationResult) -> Document:
    faults = found.canary_faults
    rows = [[x.id, x.criterion, x.expected, x.got, shown_text(x.said, _CHARS_MAX)] for x in faults]
    advice = (
        "A canary is a case that no sound grader gets wrong. Look for an inverted label or "
        "passing_labels, a wrong template field, or a judge that cannot be reached."
    )
    return Document(
        "calibrate",
        "Stopped by a canary. This is plumbing, not quality.",
        found.checks,
        [TextTable("Canaries", ["Case", "Grader", "Label", "Got", "Grader said"], rows)],
        notes=[advice, *found.notes],
    )


def _disagreements(found: CalibrationResult, label: str, title: str) -> TextTable:
    own = [one for one in found.disagreements if one.human == label]
    columns = {
        "Case": [one.id for one in own],
        "Grader": [one.criterion for one in own],
        "Slices": [shown_slices(one.slices) for one in own],
        "Label's rationale": [shown_text(one.rationale, _CHARS_MAX) for one in own],
        "Grader said": [shown_text(one.grader_said, _CHARS_MAX) for one in own],
        "Cause": [(one.cause or "").replace("_", " ") for one in own],
        "Reference": [one.reference or "" for one in own] if len(found.references) > 1 else [],
    }
    return filled_table(title, columns)


def _figures(one: Measure) -> list[str]:
    agreed = f"{one.confusion.agreeing:,}/{one.n:,} {percent(one.agreement)}"
    return [
        shown_rate(one.false_accept.rate),
        shown_rate(one.false_reject.rate),
        agreed if one.n else "undefined",
        shown_figure(one.kappa),
    ]


def _rates(part: Measures, where: str) -> TextTable:
    rows = [[name, *_figures(one)] for name, one in part.by_criterion().items()]
    return TextTable(f"Against the labels{where}", ["Grader", *_FIGURES], rows, whole=True)


def _reaching(part: Measures, where: str) -> TextTable:
    rows = [
        [name, *_figures(part.reaching[name])]
        for name, whole in part.by_criterion().items()
        if name in part.reaching and part.reaching[name].confusion != whole.confusion
    ]
    title = f"On the cases that no check stops{where}"
    return TextTable(title, ["Grader", *_FIGURES], rows, whole=True)


def _slices(part: Measures, where: str) -> Iterator[TextTable]:
    """Worst first, as a terminal shows only the top. A slice that has every case is left out."""
    sliced = [
        (one, [name, f"{key}={value}", *_figures(one)])
        for name, whole in part.by_criterion().items()
        for key, values in whole.slices.items()
        for value, one in values.items()
        if one.confusion != whole.confusion
    ]
    sliced.sort(
        key=lambda pair: (-pair[0].false_accept.rate.lower, -pair[0].false_reject.rate.lower)
    )
    headers = ["Grader", "Slice", *_FIGURES]
    for title, is_clean in (("Slices with errors", False), ("Slices with no error", True)):
        rows = [row for one, row in sliced if (one.agreement in (1, None)) == is_clean]
        yield TextTable(f"{title}{where}", headers, rows, detail=is_clean)


def _left_out(part: Measures, where: str) -> TextTable:
    rows = []
    for name, one in part.by_criterion().items():
        counts = one.abstained, one.invalid, one.errors, one.skipped, one.ties, one.unlabelled
        coverage = percent(one.n / one.confusion.labelled if one.confusion.labelled else None)
        worst = f"{percent(one.false_accept.worst_case)} / {percent(one.false_reject.worst_case)}"
        if any(counts):
            rows.append([name, *(f"{count:,}" for count in counts), coverage, worst])
    kinds = [">Abstained", ">Invalid", ">Errors", ">Skipped", ">Ties", ">Unlabelled"]
    headers = ["Grader", *kinds, ">Coverage", ">Rates at worst"]
    return TextTable(f"In neither rate{where}", headers, rows, whole=True)


def _sides(part: Measures) -> Iterator[tuple[str, str, dict[Outcome, int]]]:
    for name, one in part.by_criterion().items():
        yield name, "pass", one.confusion.human_pass
        yield name, "fail", one.confusion.human_fail


def _confusion(part: Measures, where: str) -> TextTable:
    rows = [
        [name, label, *(f"{side.get(outcome, 0):,}" for outcome in _OUTCOMES)]
        for name, label, side in _sides(part)
    ]
    headers = ["Grader", "Label", *(f">{outcome.capitalize()}" for outcome in _OUTCOMES)]
    return TextTable(f"Confusion{where}", headers, rows, detail=True)


def _bars(part: Measures, title: str) -> Bars:
    wholes = []
    for name, label, side in _sides(part):
        counts: Counter[str] = Counter()
        for outcome in _OUTCOMES:
            counts["error" if outcome == "invalid" else outcome] += side.get(outcome, 0)
        wholes += [(f"{name}, labelled {label}", +counts)] if side else []
    return Bars(title, wholes)


def _lines(part: Measures, kind: str) -> list[tuple[str, Rate]]:
    """Each grader's rate, followed by its slices' rates if it made errors."""
    lines = []
    for name, whole in part.by_criterion().items():
        rate = getattr(whole, kind).rate
        lines.append((name, rate))
        lines += (
            (f"{name} · {key}={value}", own)
            for key, values in whole.slices.items()
            for value, one in values.items()
            if rate.k and len(values) <= _PLOTTED_VALUES_MAX
            if 0 < (own := getattr(one, kind).rate).n < rate.n
        )
    return lines


def _notes(found: CalibrationResult) -> Iterator[str]:
    parts = found.parts
    for where, part in parts.items():
        for name, one in part.by_criterion().items():
            by_why: dict[str, list[str]] = {}
            for figure, why in one.undefined.items():
                if figure not in one.ranks:
                    by_why.setdefault(why, []).append(figure.replace("_", " "))
            for why, figures in by_why.items():
                yield f"Undefined for {name}{where}: {', '.join(figures)}, as {why}."
            rates = one.false_accept.rate, one.false_reject.rate
            if weak := next((rate.why for rate in rates if rate.n and rate.why), ""):
                yield f"The intervals of {name}{where} are rough: {weak}."
        if part.dispositions and part.cases:
            yield f"Sent to review{where}: {shown_rate(part.review_volume)}."
    labelled = {name for part in parts.values() for name in part.by_criterion()}
    criteria = [*found.graders, *([DISPOSITION] if found.dispositions else [])]
    if unlabelled := [name for name in criteria if name not in labelled]:
        yield f"No case has a label for: {', '.join(unlabelled)}."
    wholes = (one for part in parts.values() for one in part.by_criterion().values())
    sliced = (
        one for whole in wholes for values in whole.slices.values() for one in values.values()
    )
    if any(one.undefined and one.agreement not in (1, None) for one in sliced):
        yield "A slice's rate is undefined where no case with that label was decided."
    if found.table and all(cell.disposition != "pass" for cell in found.table.cells):
        yield "No cell has enough labels to pass, so this table would pass no case. Label more."
    if found.canaries:
        yield f"Canaries are in no rate: {counted(found.canaries, 'more case')}."
    if found.slices_left_out:
        names = ", ".join(found.slices_left_out)
        yield f"Slices with more than {SLICE_VALUES_MAX} values are left out: {names}."
    if found.holdout and found.holdout.looks > 1:
        yield (
            f"{found.holdout.looks} versions of the graders and policy have been scored on this "
            "holdout. If it guided an edit, its figures flatter: label new cases."
        )
    if found.references:
        cited = (f"{name} ({count:,})" for name, count in list(found.references.items())[:10])
        yield f"The labels rest on: {', '.join(cited)}."
    if model_labelled := sum(part.model_labelled for part in parts.values()):
        yield (
            f"Model-labelled: {counted(model_labelled, 'case')}. "
            "Those show agreement with a model, not with people."
        )
    if found.judges:
        yield shown_spending(found.judges)
