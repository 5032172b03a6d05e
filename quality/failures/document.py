"""The result of `failures` in words."""

from ...analytics.candidate import Candidate
from ...reporting.document import Document, TextTable, filled_table, listed
from ...reporting.wording import counted, dollars, percent
from .result import FailureMode, Failures


def failures_document(found: Failures, candidate: Candidate) -> Document:
    modes, among = found.modes, f"{counted(found.cases, 'case')}{candidate.described()}"
    in_modes = f", in {counted(len(modes), 'mode')}" if modes else ""
    document = Document("failures", f"{found.failed:,} of {among} failed{in_modes}.")
    columns = {
        "Mode": [mode.title for mode in modes],
        ">Cases": [f"{mode.count:,}" for mode in modes],
        ">Share": [percent(mode.share) for mode in modes],
        ">Vetoed": [f"{mode.vetoed:,}" if mode.vetoed else "" for mode in modes],
        "Trend": [trend_of(mode) for mode in modes],
        "Mostly in": [slices_of(mode) for mode in modes],
        "Example": [mode.typical[0].case_id for mode in modes],
    }
    typical = [[mode.title, one.case_id, one.reason] for mode in modes for one in mode.typical]
    document.tables += [
        filled_table("Failure modes", columns),
        TextTable("Typical cases", ["Mode", "Case", "Reason"], typical, detail=True),
    ]
    if sum(mode.count for mode in modes) + len(found.ungrouped) > found.failed:
        document.notes.append("A case with several faults is in several modes.")
    if found.ungrouped:
        cases = counted(len(found.ungrouped), "failing case")
        document.notes.append(f"In no mode: {cases} ({listed(found.ungrouped)}).")
    left_out = {
        "in review": found.review,
        "incomplete": found.incomplete,
        "pending": found.pending,
        "under another policy, grader version or freeze": found.in_other_periods,
    }
    if parts := [f"{count:,} {why}" for why, count in left_out.items() if count]:
        document.notes.append(f"Not looked at: {'; '.join(parts)}.")
    if found.judges:
        spent = found.judges
        document.notes.append(f"{counted(spent.requests, 'call')}, cost {dollars(spent.cost_usd)}.")
    document.warnings += found.warnings
    if found.unfinished:
        document.warnings.append("The run has not read all its input.")
    return document


def trend_of(mode: FailureMode) -> str:
    if not (trend := mode.trend) or trend.direction == "unclear":
        return ""
    return f"{trend.direction}, {percent(trend.earlier)} to {percent(trend.later)}"


def slices_of(mode: FailureMode) -> str:
    return ", ".join(
        f"{one.slice} ({percent(one.rate)} against {percent(one.rate_elsewhere)})"
        for one in mode.slices
    )
