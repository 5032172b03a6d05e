"""The monitor's Prometheus gauges. Only the worker that is the monitor has them."""

from collections import Counter
from collections.abc import Collection, Iterator

from prometheus_client.core import GaugeMetricFamily

from ...analytics.model import ReadModel
from ...analytics.periods import periods_of, queues_in
from ...schemas.labels import DISPOSITION, MARKED_AS
from ...schemas.times import epoch_ms
from ...streams.metrics import gauge, gauges
from .findings import Kind
from .monitoring import ActiveMonitor


def monitor_gauges(monitor: ActiveMonitor) -> Iterator[GaugeMetricFamily]:
    kinds = Counter(kind for kind, _ in monitor.history.open)
    yield gauges("open_alerts", "Alerts that have not ended.", "kind", {k: kinds[k] for k in Kind})
    yield gauge("freezes", "Freezes that nobody has lifted.", len(monitor.history.in_force()))
    yield gauge("monitor_lag_records", "Decisions that the monitor has yet to read.", monitor.lag())
    if monitor.watched_to:
        meaning = "The monitor has seen every decision made before this time."
        yield gauge(
            "monitor_watched_timestamp_seconds", meaning, epoch_ms(monitor.watched_to) / 1000
        )
    age_s = monitor.oldest_request.age_s if monitor.oldest_request else 0
    yield gauge("judge_backlog_age_seconds", "Of the oldest unfinished judge request.", age_s)
    baselines = {name: rate.drift.baseline for name, rate in monitor.state.watch.vetoes.items()}
    learned = {name: value for name, value in baselines.items() if value is not None}
    yield gauges("veto_baseline_ratio", "The learned veto rate, once warm.", "grader", learned)


def review_gauges(model: ReadModel, graders: Collection[str]) -> Iterator[GaugeMetricFamily]:
    """The figures that `report` gives for queues, appeals and confirmed misses."""
    queues = queues_in(model.cases())
    cases = {route: queue.cases for route, queue in queues.items()}
    ages_s = {route: queue.oldest_s or 0 for route, queue in queues.items()}
    yield gauges("queue_cases", "Cases that wait in a queue of the console.", "route", cases)
    yield gauges("queue_age_seconds", "The age of the oldest such case.", "route", ages_s)
    marks = periods_of(model)[-1].marks()
    for mark, name in zip(MARKED_AS, ("appeals", "confirmed_misses"), strict=True):
        # A client chooses a label's criterion, and must not choose a metric's label.
        counts = {criterion: marks[criterion, mark] for criterion in (*graders, DISPOSITION)}
        yield gauges(name, f"Cases of this period that are marked {mark}.", "grader", counts)
