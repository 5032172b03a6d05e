"""Puts a comparison of two versions into words, with what got worse first."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ....reporting.document import Condition, Document, Plot, Shift, TextTable, filled_table, listed
from ....reporting.wording import counted, percent, points
from ...wording import shown_text
from .comparing import PAIRED_CASES_MAX
from .result import ComparedRate, FlippedCase, FlippedSide, NewVeto, RateChange, VersionComparison

_TONES = {"better": "pass", "worse": "fail", "undecided": ""}
_SHOWN_CHARS_MAX = 160
# Of the cases that got worse. The rest are folded away.
_OPEN_MAX = 8


def versions_document(found: VersionComparison) -> Document:
    document = Document("compare", _headline(found), list(_checks(found)))
    worse = [one for one in (*found.slices, *found.graders) if one.verdict == "worse"]
    every = [found.overall, *found.graders, *found.slices]
    regressions, lost = found.regressions, len(found.regressions)
    vetoes = [
        [one.reason, _vetoed_by(one), f"{one.count:,}", listed(one.case_ids[:5])]
        for one in found.new_vetoes
    ]
    document.tables = [
        TextTable("New vetoes", ["Reason", "Grader", ">Cases", "Such as"], vetoes),
        _rates("What got worse", worse, found),
        _flips(f"Cases that got worse: {lost:,} of {found.pairs:,}", regressions[:_OPEN_MAX]),
        _rates("Pass rates", [found.overall, *found.graders], found, whole=True),
        _rates("By slice", found.slices, found),
        _counts(found),
        _flips("More cases that got worse", regressions[_OPEN_MAX:], detail=True),
        _flips(f"Cases that got better: {len(found.improvements):,}", found.improvements, True),
    ]
    shifts = [(one.name, _shift(one)) for one in every]
    document.plots = [Plot("Change in pass rate, in points", shifts, of_shifts=True)]
    document.figures = {
        found.old.name: percent(found.overall.old_rate),
        found.new.name: percent(found.overall.new_rate),
        "Change, in points": points(found.difference.estimate),
        "New vetoes": f"{sum(one.count for one in found.new_vetoes):,}",
    }
    document.notes = [*_design_notes(found), *_left_out_notes(found)]
    return document


def _vetoed_by(veto: NewVeto) -> str:
    return f"{veto.grader} ({listed(veto.faults)})" if veto.faults else veto.grader or ""


def _headline(found: VersionComparison) -> str:
    old, new, change = found.old.name, found.new.name, _overall_change(found)
    slices = listed(found.worse_slices)
    if found.new_vetoes:
        reasons = listed([*dict.fromkeys(one.reason for one in found.new_vetoes)])
        more = f"vetoes that {old} has not" if found.pairs else f"more vetoes than {old}"
        return f"Worse: {new} has {more} ({reasons}). Pass rate: {change}."
    if found.verdict == "worse":
        at_mix = " on the same mix of traffic" * (
            found.overall.verdict != "worse" and not found.pairs
        )
        return f"{new} is worse than {old}{at_mix}. Pass rate: {change}."
    if found.verdict == "better":
        but = f" overall, but worse in {slices}" if slices else ""
        return f"{new} is better than {old}{but}. Pass rate: {change}."
    if slices:
        overall = f"undecided overall: {change}.{_forecast(found)}"
        return f"{new} is worse than {old} in {slices}, and {overall}"
    return f"Undecided between {old} and {new}. Pass rate: {change}.{_forecast(found)}"


def _overall_change(found: VersionComparison) -> str:
    change = _change(found.difference)
    if not found.all_cases:
        return change
    return f"{_change(found.all_cases)} on all cases, and {change} on the pairs"


def _forecast(found: VersionComparison) -> str:
    if found.more_cases:
        more = counted(found.more_cases, "more pair" if found.pairs else "more case")
        return f" At these rates, about {more} would decide."
    is_near = found.difference.verdict == "undecided" and not found.gaps
    return " At these rates, no likely number of cases would decide." * is_near


def _checks(found: VersionComparison) -> Iterator[Condition]:
    vetoes = "; ".join(f"{v.reason} on {counted(v.count, 'case')}" for v in found.new_vetoes)
    yield Condition("No new veto", "fail" if vetoes else "pass", vetoes)
    is_worse = found.rate_verdict == "worse"
    detail = _overall_change(found) if is_worse else ""
    yield Condition("Not shown to be worse overall", "fail" if is_worse else "pass", detail)
    if found.slices:
        worse = listed(found.worse_slices)
        yield Condition("No slice shown to be worse", "fail" if worse else "pass", worse)
    gaps = " ".join(found.gaps)
    yield Condition("Everything was measured", "incomplete" if gaps else "pass", gaps)


def _change(difference: RateChange) -> str:
    if difference.estimate is None:
        return "unknown"
    return f"{points(difference.estimate)} points ({_interval(difference)})"


def _interval(difference: RateChange) -> str:
    return f"{points(difference.low)} to {points(difference.high)}"


def _shift(rate: ComparedRate) -> Shift:
    change = rate.difference
    return Shift(change.estimate, change.low, change.high, _TONES[rate.verdict])


def _rates(
    title: str, rates: Sequence[ComparedRate], found: VersionComparison, whole: bool = False
) -> TextTable:
    columns = {
        "": [one.name for one in rates],
        ">Old": [percent(one.old_rate) for one in rates],
        ">New": [percent(one.new_rate) for one in rates],
        ">Points": [points(one.difference.estimate) for one in rates],
        ">Interval": [_interval(one.difference) for one in rates],
        ">On all cases": [_change(one.all_cases) if one.all_cases else "" for one in rates],
        "Verdict": [one.verdict for one in rates],
    }
    if found.pairs:
        columns[">Pairs"] = [f"{one.new_cases:,}" for one in rates]
    else:
        columns[">Cases"] = [f"{one.old_cases:,} and {one.new_cases:,}" for one in rates]
    return replace(filled_table(title, columns), whole=whole)


def _flips(title: str, flips: Sequence[FlippedCase], detail: bool = False) -> TextTable:
    columns = {
        "Case": [one.new.case_id for one in flips],
        "Input": [shown_text(one.input, _SHOWN_CHARS_MAX) for one in flips],
        "Old output": [shown_text(one.old.output, _SHOWN_CHARS_MAX) for one in flips],
        "New output": [shown_text(one.new.output, _SHOWN_CHARS_MAX) for one in flips],
        "Change": [f"{_outcome(one.old)} → {_outcome(one.new)}" for one in flips],
    }
    return replace(filled_table(title, columns), detail=detail)


def _outcome(side: FlippedSide) -> str:
    failed = f" ({', '.join(side.failed)})" if side.failed else ""
    return f"{'veto' if side.vetoed else side.disposition}{failed}"


def _counts(found: VersionComparison) -> TextTable:
    sides = found.old, found.new
    counts = {
        "Cases": [one.cases for one in sides],
        **{n.capitalize(): [one.dispositions[n] for one in sides] for n in found.old.dispositions},
        "Vetoed": [one.vetoed for one in sides],
        "Unpaired": [one.unpaired for one in sides],
    }
    shown = {f">{name}": [f"{n:,}" for n in own] for name, own in counts.items() if any(own)}
    names = [f"Old: {found.old.name}", f"New: {found.new.name}"]
    return filled_table("Cases", {"Version": names, **shown})


def _design_notes(found: VersionComparison) -> Iterator[str]:
    sides = found.old, found.new
    for mix in found.unequal_mixes:
        yield (
            f"The two have different traffic: {mix.slice} is {percent(mix.old_share)} of the old "
            f"and {percent(mix.new_share)} of the new. On the same mix the change is "
            f"{_change(mix.at_equal_mix)}."
        )
    if any(one.outputs > one.cases for one in sides):
        outputs = " and ".join(f"{one.outputs:,.0f}" for one in sides)
        yield f"The cases are sampled and not paired. Rates stand for about {outputs} outputs."
    elif not found.pairs and sum(one.cases for one in sides) <= PAIRED_CASES_MAX:
        yield "The cases are not paired, since too few share an id or an input."
    if found.independent_pairs < found.pairs:
        yield (
            f"The {found.pairs:,} pairs weigh as {found.independent_pairs:,}, since a conversation "
            "or a set of copies counts once."
        )
    if found.allowed_gaps:
        yield f"{' '.join(found.allowed_gaps)} That is allowed, and widens the intervals."
    if any(one.incomplete or one.dispositions["pending"] for one in sides):
        yield "A case with no result has not passed, and each interval allows for either result."
    widened = " Those of slices and graders are widened for their number." * bool(found.slices)
    widened += " That of all cases is at 99%." * bool(found.all_cases)
    polled = ", and hold however often you look" * found.polled
    yield f"Intervals are at 95%{polled}.{widened}"


def _left_out_notes(found: VersionComparison) -> Iterator[str]:
    for one in (found.old, found.new):
        if one.unpaired:
            yield (
                f"Not compared in pairs: {counted(one.unpaired, 'case')} of {one.name}, of "
                f"which {one.unpaired_not_passed:,} did not pass."
            )
    if found.one_sided_slices:
        either = " A pair is in the slices of either of its cases." * bool(found.pairs)
        yield f"Slices that only one version has: {listed(found.one_sided_slices)}.{either}"
    if found.slices_not_compared:
        yield f"Slices too small or too many to compare: {listed(found.slices_not_compared)}."
    left_out = {
        "under another policy or grader version": found.under_other_versions,
        "without the slice, or with it spelt another way": found.in_neither,
    }
    if parts := [f"{counted(count, 'case')} {why}" for why, count in left_out.items() if count]:
        yield f"Left out: {'; '.join(parts)}."
