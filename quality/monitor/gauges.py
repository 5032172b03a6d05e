"""Prometheus gauges of what the monitor knows. Only the worker that is the monitor has them."""

from collections import Counter
from collections.abc import Collection, Iterator

from prometheus_client.core import GaugeMetricFamily

from ...schemas.labels import DISPOSITION, MARKED_AS
from ...schemas.times import epoch_ms, now, seconds_between
from ...streams.metrics import gauge, gauges
from .findings import Kind
from .monitoring import Shift
from .queues import Queues


def shift_gauges(shift: Shift) -> Iterator[GaugeMetricFamily]:
    kinds = Counter(kind for kind, _ in shift.history.open)
    yield gauges("open_alerts", "Alerts that have not ended.", "kind", {k: kinds[k] for k in Kind})
    yield gauge("freezes", "Freezes that nobody has lifted.", len(shift.history.standing()))
    yield gauge("monitor_lag_records", "Decisions that the monitor has yet to read.", shift.lag())
    if shift.watched_to:
        meaning = "The monitor has seen every decision made before this time."
        yield gauge("monitor_watched_timestamp_seconds", meaning, epoch_ms(shift.watched_to) / 1000)
    age_s = shift.oldest_request.age_s if shift.oldest_request else 0
    yield gauge("judge_backlog_age_seconds", "Of the oldest unfinished judge request.", age_s)
    baselines = {name: rate.drift.baseline for name, rate in shift.state.watch.vetoes.items()}
    learned = {name: value for name, value in baselines.items() if value is not None}
    yield gauges("veto_baseline_ratio", "The learned veto rate, once warm.", "grader", learned)


def queue_gauges(queues: Queues, graders: Collection[str]) -> Iterator[GaugeMetricFamily]:
    cases = {queue.route: queue.cases for queue in queues.queues}
    ages_s = {queue.route: seconds_between(queue.oldest, now()) for queue in queues.queues}
    yield gauges("queue_cases", "Cases that wait in a queue of the console.", "route", cases)
    yield gauges("queue_age_seconds", "Of the oldest such case.", "route", ages_s)
    known = (*graders, DISPOSITION)
    for mark, name in zip(MARKED_AS, ("appeals", "confirmed_misses"), strict=True):
        counts = dict.fromkeys(known, 0)
        for criterion, marked, count in queues.marks:
            # A client chooses a label's criterion, and must not choose a metric's label.
            if marked == mark and criterion in known:
                counts[criterion] = count
        yield gauges(name, f"Cases that a person has marked {mark}.", "grader", counts)
