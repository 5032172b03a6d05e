"""What the judges' calls took, by period, kept as they come."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from ..analytics.summary import Spending
from ..schemas.records import Decision
from .totals import ALWAYS, DAY_S, HOUR_S, period_start

_SCHEMA = """CREATE TABLE IF NOT EXISTS calls (
    span INTEGER, start INTEGER, grader TEXT, latency_ms INTEGER,
    calls INTEGER, input_tokens INTEGER, output_tokens INTEGER, cost_usd REAL, unpriced INTEGER,
    PRIMARY KEY (span, start, grader, latency_ms)) WITHOUT ROWID"""
_SUMS = ("calls", "input_tokens", "output_tokens", "cost_usd", "unpriced")
_ADD = (
    "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
    + ", ".join(f"{name} = {name} + excluded.{name}" for name in _SUMS)
)


class Call(Struct, frozen=True, array_like=True, gc=False):
    grader: str
    # To two significant digits, so that there are few distinct ones to count.
    latency_ms: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


class Spent(NamedTuple):
    calls: int
    input_tokens: int
    output_tokens: int
    # None if a part of it is not known.
    cost_usd: float | None
    median_ms: int
    p95_ms: int


def calls_in(decision: Decision) -> tuple[Call, ...]:
    calls = []
    for grade in decision.grades:
        if grade.call and not grade.call.reused:
            took = Spending()
            took.add(grade.call, grade.status == "error")
            latency_ms = int(float(f"{grade.call.latency_ms:.2g}"))
            calls.append(
                Call(grade.grader, latency_ms, took.input_tokens, took.output_tokens, took.cost_usd)
            )
    return tuple(calls)


class Calls:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        database.execute(_SCHEMA)

    def add(self, changes: Iterable[tuple[Call, int, int]]) -> None:
        """Each is a call, its case's time, and 1; or -1 to take it back."""
        sums: dict[tuple[int, int, str, int], list[float]] = defaultdict(lambda: [0] * len(_SUMS))
        for call, at_s, sign in changes:
            cost = call.cost_usd
            own = (1, call.input_tokens, call.output_tokens, cost or 0, cost is None)
            for span in (ALWAYS, DAY_S, HOUR_S):
                total = sums[span, period_start(at_s, span), call.grader, call.latency_ms]
                total[:] = (so_far + sign * more for so_far, more in zip(total, own, strict=True))
        self._database.executemany(_ADD, [(*key, *total) for key, total in sums.items()])

    def by_grader(self, span: int, since_s: int) -> dict[str, Spent]:
        rows = self._database.execute(
            f"SELECT grader, latency_ms, {', '.join(f'sum({name})' for name in _SUMS)} FROM calls "
            "WHERE span = ? AND start >= ? GROUP BY 1, 2 HAVING sum(calls) > 0 ORDER BY 1, 2",
            (span, since_s),
        )
        by_grader: dict[str, list[list]] = defaultdict(list)
        for grader, *figures in rows:
            by_grader[grader].append(figures)
        return {grader: _spent(by_latency) for grader, by_latency in by_grader.items()}


def _spent(by_latency: list[list]) -> Spent:
    latencies, counts, *others = zip(*by_latency, strict=True)
    input_tokens, output_tokens, cost_usd, unpriced = map(sum, others)
    calls, reached = sum(counts), list(zip(latencies, accumulate(counts), strict=True))
    median, p95 = (next(ms for ms, n in reached if n >= share * calls) for share in (0.5, 0.95))
    return Spent(calls, input_tokens, output_tokens, None if unpriced else cost_usd, median, p95)
