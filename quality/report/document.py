"""Puts a report into words and tables."""

from collections.abc import Iterator

from ...analytics.candidate import Candidate
from ...reporting.document import Bars, Document, Plot, TextTable
from ...reporting.wording import age, counted, dollars, duration, percent
from ...schemas.labels import DISPOSITION
from ...schemas.records import DISPOSITIONS, STATUSES
from ..wording import explained_rate
from .feedback import feedback_notes, feedback_table
from .result import AuditedCriterion, Combination, GraderFigures, Report, SliceFigures

_OUTCOMES = (*DISPOSITIONS, "vetoed")
_SLICE_TABLES_SHOWN = 4
_OVERRIDDEN_MIN = 2


def report_document(found: Report, candidate: Candidate) -> Document:
    cases, period = found.cases, found.period
    run = f" of run {found.run}" if found.run else ""
    under = f", under {period.policy.id}" if period else ""
    shut = " The gate is shut: see the notes." if found.freezes else ""
    part = " The run has not finished." if found.unfinished else ""
    document = Document(
        "report", f"{counted(cases, 'case')}{run}{candidate.described()}{under}.{part}{shut}"
    )
    document.notes = list(_notes(found))
    if cases:
        document.figures = {name.capitalize(): percent(found.rates[name]) for name in _OUTCOMES}
        document.tables += (_dispositions(found), *_graders(found), _clauses(found))
        document.tables += (*_slices(found), *_patterns(found), _audit(found))
        document.plots = list(_audit_plots(found))
        document.bars = list(_bars(found)) if _has_rates(found) else []
    document.tables += (feedback_table(found.feedback), _waiting(found), *_changes(found))
    return document


def _has_rates(found: Report) -> bool:
    return found.rates["pass"] is not None


def _share(cases: int, rate: float | None) -> str:
    return f"{cases:,} ({percent(rate)})" if cases and rate is not None else f"{cases:,}"


def _shares(one: GraderFigures | SliceFigures, *counts: int) -> list[str]:
    """The counts are in the order of the rates."""
    return [_share(cases, rate) for cases, rate in zip(counts, one.rates.values(), strict=True)]


def _dispositions(found: Report) -> TextTable:
    counts = found.dispositions | {"vetoed": found.vetoed}
    rows = [
        [name, f"{counts[name]:,} of {found.cases:,}", percent(found.rates[name])]
        for name in _OUTCOMES
    ]
    return TextTable("Dispositions", ["Disposition", ">Cases", ">Rate"], rows)


def _graders(found: Report) -> Iterator[TextTable]:
    graders = found.graders.items()
    yield TextTable(
        f"Graders, each of {counted(found.cases, 'case')}",
        ["Grader", *(f">{status.capitalize()}" for status in STATUSES), ">Appeals", ">Misses"],
        [
            [
                name,
                *_shares(one, one.passed, one.fail, one.abstain, one.error, one.skipped),
                f"{one.appeals:,}",
                f"{one.confirmed_misses:,}",
            ]
            for name, one in graders
        ],
        whole=True,
    )
    yield TextTable(
        "Judges",
        ["Judge", ">Calls", ">Reused", ">Tokens in", ">Tokens out", ">Cost", ">p50", ">p95"],
        [
            [
                name,
                *(f"{n:,}" for n in (calls.requests, calls.reused)),
                *(f"{n:,}" for n in (calls.input_tokens, calls.output_tokens)),
                dollars(calls.cost_usd),
                *map(duration, (calls.latency_p50_ms, calls.latency_p95_ms)),
            ]
            for name, one in graders
            if (calls := one.calls)
        ],
        whole=True,
    )
    yield TextTable(
        "Errors",
        ["Grader", "Code", ">Cases", "First message"],
        [[e.grader, e.code, f"{e.cases:,}", _line(e.message)] for e in found.errors],
    )


def _clauses(found: Report) -> TextTable:
    rows = [
        [one.clause, one.code, one.grader or "", _share(one.cases, one.rate)]
        for one in sorted(found.reasons, key=lambda one: -(one.rate or one.cases))
        if one.code != "no_objection"
    ]
    return TextTable("Matched clauses", ["Clause", "Reason", "Grader", ">Cases"], rows, whole=True)


def _slices(found: Report) -> Iterator[TextTable]:
    """Names with few values come first, and within a name the worst value does."""
    by_size = sorted(found.slices.items(), key=lambda pair: len(pair[1]))
    for number, (name, values) in enumerate(by_size):
        rows = [
            [
                value,
                f"{one.cases:,}",
                *_shares(one, one.passed, one.fail, one.review, one.incomplete, one.vetoed),
            ]
            for value, one in sorted(values.items(), key=lambda pair: pair[1].rates["pass"] or 0)
        ]
        headers = ["Value", ">Cases", *(f">{outcome.capitalize()}" for outcome in _OUTCOMES)]
        yield TextTable(f"By {name}", headers, rows, detail=number >= _SLICE_TABLES_SHOWN)


def _patterns(found: Report) -> Iterator[TextTable]:
    def objections(one: Combination) -> str:
        graders = {"fail": one.fail, "abstain": one.abstain, "error": one.error}
        return ", ".join(f"{name} {status}" for status in graders for name in graders[status])

    yield TextTable(
        "Recurring combinations",
        ["Results", "While these pass", ">Cases"],
        [
            [objections(one), ", ".join(one.passed) or "none", _share(one.cases, one.rate)]
            for one in found.combinations
        ],
    )
    yield TextTable(
        "Overridden again and again",
        ["Clause", "Reason", "Grader", ">Overridden"],
        [
            [r.clause, r.code, r.grader or "", f"{r.overridden:,} of {r.cases:,}"]
            for r in found.overridden
            if r.overridden >= _OVERRIDDEN_MIN
        ],
    )


def _audited(found: Report) -> list[tuple[str, AuditedCriterion]]:
    criteria = found.audit.criteria.items()
    return [("the policy" if name == DISPOSITION else name, one) for name, one in criteria]


def _audit(found: Report) -> TextTable:
    return TextTable(
        "Error, as the audit measures it",
        ["Of", ">Labelled", "False accepts", "False rejects"],
        [
            [
                name,
                f"{a.labelled:,}",
                *map(explained_rate, (a.false_accept_rate, a.false_reject_rate)),
            ]
            for name, a in _audited(found)
        ],
        whole=True,
    )


def _audit_plots(found: Report) -> Iterator[Plot]:
    audited = _audited(found)
    yield Plot("False accepts in the audit", [(n, one.false_accept_rate) for n, one in audited])
    yield Plot("False rejects in the audit", [(n, one.false_reject_rate) for n, one in audited])


def _bars(found: Report) -> Iterator[Bars]:
    outputs = found.outputs
    yield Bars(
        "Grades" if outputs == found.cases else "Grades, estimated for all outputs",
        [
            (name, {status: round(outputs * (one.rates[status] or 0)) for status in STATUSES})
            for name, one in found.graders.items()
        ],
    )


def _waiting(found: Report) -> TextTable:
    waits = {f"queue {route}": one for route, one in found.queues.items()}
    if found.lag or found.open_cases.cases:
        waits = {"open cases": found.open_cases, **waits}
    rows = [[what, f"{one.cases:,}", _age(one.oldest_s)] for what, one in waits.items()]
    rows += ([f"lag of {role}", f"{records:,}", ""] for role, records in found.lag.items())
    rows += (
        [f"dead letters of {one.stage}: {one.cause}", f"{one.records:,}", ""]
        for one in found.dead_letters
    )
    return TextTable("Waiting", ["What", ">Count", ">Oldest"], rows, whole=True)


def _changes(found: Report) -> Iterator[TextTable]:
    alerts = [[one.at, one.kind, one.message] for one in reversed(found.alerts)]
    yield TextTable("Open alerts", ["Since", "Kind", "Message"], alerts)
    changes = [[one.at, one.kind, one.what] for one in reversed(found.changes)]
    yield TextTable("Changes", ["At", "Change", "What"], changes)
    yield TextTable(
        "Periods that are left out",
        ["Policy", "First case", "Last case", ">Cases"],
        [
            [one.policy.id, one.first, one.last, f"{one.cases:,}"]
            for one in reversed(found.other_periods)
        ],
    )


def _notes(found: Report) -> Iterator[str]:
    yield from (freeze.message for freeze in found.freezes)
    if found.expired:
        yield f"Not counted: {counted(found.expired, 'older decision')} that had expired."
    if found.plumbing:
        yield _line(found.plumbing)
    if found.unfinished:
        yield "The run is still going, or was killed, so this is only a part of its input."
    if found.period and found.other_periods:
        yield (
            f"Rates are not compared across a change: these are of cases from "
            f"{found.period.first} to {found.period.last}. "
            "For another period, give --since and --until."
        )
    if found.cases and not _has_rates(found):
        yield "No rates: a sampling rate is 0, or too low for so few outputs."
    elif found.outputs != found.cases:
        yield f"Rates are weighted: the cases stand for about {found.outputs:,} outputs."
    if found.screened:
        yield f"Sampling left out {counted(found.screened, 'output')}, screened for vetoes."
    if drawn := found.audit.drawn:
        yield f"Blind labels answer {found.audit.answered:,} of {counted(drawn, 'audit')}."
    if found.appeals or found.confirmed_misses:
        yield (
            f"Of cases as a whole: {found.appeals:,} appealed, "
            f"{found.confirmed_misses:,} confirmed as missed."
        )
    yield from feedback_notes(found.feedback)


def _line(message: str) -> str:
    return " ".join(message.split())


def _age(seconds: int | None) -> str:
    return "" if seconds is None else age(seconds)
