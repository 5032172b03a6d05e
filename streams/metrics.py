"""Prometheus metrics that any worker can give. No label takes its value from a case."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics
from prometheus_client.core import GaugeMetricFamily

from ..policy.contract import Contract
from ..schemas.records import Grade

disable_created_metrics()

_LATENCY_BUCKETS_S = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)


def gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"vetoline_{name}", meaning, value)


def gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"vetoline_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class CallCounters:
    """Counted where the calls are made, so late grades, retries and sentinels are paid for too."""

    def __init__(self, contract: Contract) -> None:
        self.registry = CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            labels = ("grader", *labels)
            return Counter(f"vetoline_judge_{name}", meaning, labels, registry=self.registry)

        self._requests = counter("requests", "Requests sent to a model, retries included.")
        self._tokens = counter("tokens", "Tokens that the provider reported.", "direction")
        self._cost = counter("cost_usd", "What the calls cost, where the price is known.")
        self._latency = Histogram(
            "vetoline_judge_latency_seconds",
            "From a grade's first request to its last reply.",
            ["grader"],
            buckets=_LATENCY_BUCKETS_S,
            registry=self.registry,
        )
        for judge in contract.judges:
            self._requests.labels(judge.name)

    def add(self, grade: Grade) -> None:
        call, name = grade.call, grade.grader
        if call is None or call.reused:
            return
        self._requests.labels(name).inc(call.requests)
        self._latency.labels(name).observe(call.latency_ms / 1000)
        for direction, tokens in (("input", call.input_tokens), ("output", call.output_tokens)):
            if tokens is not None:
                self._tokens.labels(name, direction).inc(tokens)
        if call.cost_usd is not None:
            self._cost.labels(name).inc(call.cost_usd)
