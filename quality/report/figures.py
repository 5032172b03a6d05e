"""All of `report`, as JSON. Its tables are drawn from this, so the two cannot differ."""

from collections.abc import Iterator
from dataclasses import asdict

from ...analytics.summary import Count
from ...policy.policy import Policy
from ...policy.rules import Rules
from ...schemas.jsontext import JsonObject
from ...schemas.labels import DISPOSITION
from ...schemas.records import STATUSES
from ...schemas.times import now, seconds_between
from ..gate.audit import error_rate
from .period import Period, SliceCounts
from .reporting import Reading, Waiting

_RECURRING_MIN = 2


def report_json(reading: Reading, run: int | None) -> JsonObject:
    nothing = Period(Policy("", Rules({}, [], 0), {}), {})
    shown = reading.periods[-1] if reading.periods else nothing
    summary = shown.summary
    return {
        "run": run,
        "unfinished": reading.is_unfinished,
        "period": _period(shown) if reading.periods else None,
        "other_periods": [_period(one) for one in reading.periods[:-1]],
        "changes": [change._asdict() for change in reading.changes],
        "freezes": [{"code": one.code, "message": one.message} for one in reading.freezes],
        "alerts": reading.alerts,
        "cases": summary.total.cases,
        "outputs": round(summary.total.weight),
        "screened": reading.screened,
        **summary.as_json(),
        "rates": {
            **{name: summary.share(count) for name, count in summary.dispositions.items()},
            "vetoed": summary.share(summary.vetoed),
        },
        "graders": {name: _grader(shown, name) for name in summary.graders},
        **_marks(shown, DISPOSITION),
        "errors": [
            {"grader": key[0], "code": key[1], "cases": n, "message": summary.error_messages[key]}
            for key, n in summary.errors.most_common()
        ],
        "slices": {
            name: {value: _slice(counts) for value, counts in sorted(values.items())}
            for name, values in sorted(shown.slices.items())
        },
        "combinations": list(_combinations(shown)),
        "overridden": [
            {"code": r.code, "clause": r.clause, "grader": r.grader, "overridden": n}
            | {"cases": summary.reasons[r].cases}
            for r, n in shown.overridden.most_common()
        ],
        "audit": _audit(shown),
        "lag": reading.lag,
        "open_cases": _waiting(reading.open_cases),
        "queues": {route: _waiting(one) for route, one in sorted(reading.queues.items())},
        "dead_letters": [
            {"stage": stage, "cause": cause, "records": n}
            for (stage, cause), n in reading.dead_letters.most_common()
        ],
    }


def _period(one: Period) -> JsonObject:
    policy = {"id": one.policy.ref.id, "digest": one.policy.ref.digest}
    return {
        "policy": policy,
        "first": one.first,
        "last": one.last,
        "cases": one.summary.total.cases,
    }


def _grader(shown: Period, name: str) -> JsonObject:
    summary, latencies = shown.summary, shown.latencies.get(name)
    counts: dict[str, Count] = summary.graders[name]
    calls = None
    if name in summary.spending:
        calls = asdict(summary.spending[name]) | {
            "latency_p50_ms": latencies and latencies.quantile_ms(0.5),
            "latency_p95_ms": latencies and latencies.quantile_ms(0.95),
        }
    return {
        **{status: count.cases for status, count in counts.items()},
        "rates": {status: summary.share(count) for status, count in counts.items()},
        **_marks(shown, name),
        "calls": calls,
    }


def _marks(shown: Period, name: str) -> JsonObject:
    marks = shown.marks
    return {"appeals": marks[name, "appeal"], "confirmed_misses": marks[name, "confirmed_miss"]}


def _slice(one: SliceCounts) -> JsonObject:
    counts = {**one.dispositions, "vetoed": one.vetoed}
    return {
        "cases": one.total.cases,
        **{name: count.cases for name, count in counts.items()},
        "rates": {
            name: count.weight / one.total.weight if one.stands_for_all else None
            for name, count in counts.items()
        },
    }


def _combinations(shown: Period) -> Iterator[JsonObject]:
    for combination, count in sorted(shown.combinations.items(), key=lambda pair: -pair[1].weight):
        if count.cases >= _RECURRING_MIN:
            graders = {s: [name for name, said in combination if said == s] for s in STATUSES}
            yield {**graders, "cases": count.cases, "rate": shown.summary.share(count)}


def _audit(shown: Period) -> JsonObject:
    return {
        "drawn": shown.audited,
        "answered": shown.answered,
        "criteria": {
            name: {
                "labelled": len(compared),
                "false_accept_rate": error_rate(compared, "fail"),
                "false_reject_rate": error_rate(compared, "pass"),
            }
            for name, compared in sorted(shown.audits.items())
        },
    }


def _waiting(one: Waiting) -> JsonObject:
    age_s = max(0, round(seconds_between(one.oldest, now()))) if one.oldest else None
    return {"cases": one.cases, "oldest_s": age_s}
