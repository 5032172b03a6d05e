"""What a worker says of itself over HTTP: `/healthz` and `/metrics`."""

import math
import time
from collections.abc import Iterator, Mapping

from aiohttp import web
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector

from ..kafka.worker import RoleState, Worker
from ..metrics import gauge, gauges

# Twice a judge's default timeout, so that one slow call is not a stall.
STALL_S = 120

_TEXT_FORMAT = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}


def health_routes(worker: Worker) -> list[web.RouteDef]:
    registry = CollectorRegistry()
    registry.register(_WorkerMetrics(worker))
    ProcessCollector(namespace="vetoline", registry=registry)

    async def healthz(_request: web.Request) -> web.Response:
        health = _health(worker)
        return web.json_response(health, status=200 if health["status"] == "ok" else 503)

    async def metrics(_request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers=_TEXT_FORMAT)

    return [web.get("/healthz", healthz), web.get("/metrics", metrics)]


def stalled_roles(states: Mapping[str, RoleState], now: float) -> list[str]:
    """A sink waits for as long as its receiver is down. That must not get grading restarted."""
    sinks = {name: state for name, state in states.items() if name.startswith("sinks.")}
    others = {name: state for name, state in states.items() if name not in sinks}
    stalled = (name for name, s in (others or sinks).items() if now - s.progressed_at > STALL_S)
    # The path needs no token, so it does not name a user's topic or sink.
    return sorted({name.partition(".")[0] for name in stalled})


def _health(worker: Worker) -> dict[str, object]:
    if worker.stopping.is_set():
        return {"status": "stopping"}
    if not worker.ready.is_set():
        return {"status": "starting"}
    if worker.outage.is_set():
        return {"status": "no_broker"}
    if stalled := stalled_roles(worker.states(), time.time()):
        return {"status": "stalled", "roles": stalled}
    return {"status": "ok"}


class _WorkerMetrics(Collector):
    def __init__(self, worker: Worker) -> None:
        self._worker = worker

    def collect(self) -> Iterator[Metric]:
        worker = self._worker
        states, now = worker.states(), time.time()
        yield gauge("kafka_up", "Whether the broker answers.", not worker.outage.is_set())
        lags = {name: math.nan if one.lag is None else one.lag for name, one in states.items()}
        meaning = "Records that a role has not finished. NaN while a broker does not say."
        yield gauges("lag_records", meaning, "role", lags)
        waits_s = {name: now - state.progressed_at for name, state in states.items()}
        meaning = "Since a role last finished some work, or had none."
        yield gauges("progress_age_seconds", meaning, "role", waits_s)
        open_cases = sum(state.open_cases for state in states.values())
        yield gauge("open_cases", "Cases that wait for a judge.", open_cases)
        events = CounterMetricFamily(
            "vetoline_events", "What this worker has done.", labels=["event", "kind"]
        )
        for labels, count in worker.counts.items():
            events.add_metric(labels, count)
        yield events
        letters = sum(n for (event, _), n in worker.counts.items() if event == "dead_letters")
        yield CounterMetricFamily("vetoline_dead_letters", "Records that were unusable.", letters)
        for role in worker.roles:
            yield from getattr(role, "metrics", tuple)()
