"""The monitor's share of the pipeline's CPU on Kafka, its memory, and its drift detector's errors.

Run: python benchmarks/monitor.py [--cases N] [--steady N]
"""

import argparse
import asyncio
import json
import random
import tempfile
from pathlib import Path
from statistics import quantiles

from through_kafka import broker, decide_backlog, new_topics, serve_until
from workload import Usage, checks, write_outputs

from vetoline.analytics.freezes import last_checkpoint
from vetoline.quality.statistics.drift import Drift

PIPELINE = ("--role", "intake", "--role", "checks", "--role", "resolver")
MONITOR = ("--role", "monitor")


def pipeline_and_monitor(address: str, folder: Path, count: int) -> tuple[Usage, Usage]:
    """Each in a process of its own, over the same cases. Checks alone are the cheapest pipeline,
    and so the one in which the monitor's share is highest."""
    log, env = new_topics(address)

    def is_watched() -> bool:
        checkpoint = asyncio.run(last_checkpoint(log))
        return bool(checkpoint) and sum(checkpoint.state["offsets"].values()) >= count

    pipeline = decide_backlog(
        log, env, write_outputs(folder / "cases.jsonl", count), count, *PIPELINE
    )
    return pipeline, serve_until(is_watched, folder, env, *MONITOR)


def false_alarms(cases: int, chance: random.Random) -> int:
    """At a steady 1%. Each 100,000 cases learn a baseline of their own."""
    alarms, drift = 0, Drift()
    for number in range(cases):
        drift.add(chance.random() < 0.01)
        alarms += bool(drift.change)
        if drift.change or number % 100_000 == 0:
            drift = Drift()
    return alarms


def delay(quiet_cases: int, chance: random.Random) -> int:
    """The cases that it takes to notice 10%, after so many at 1%."""
    drift, cases = Drift(), 0
    for _ in range(quiet_cases):
        drift.add(chance.random() < 0.01)
    while not drift.change and cases < 10_000:
        drift.add(chance.random() < 0.1)
        cases += 1
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=50_000, help="through Kafka")
    parser.add_argument("--steady", type=int, default=5_000_000, help="simulated cases")
    options = parser.parse_args()
    sizes = (options.cases // 10, options.cases)
    with broker() as address, tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "graders.json").write_text(json.dumps(checks()))
        small, large = (pipeline_and_monitor(address, Path(scratch), count) for count in sizes)
    pipeline_us, monitor_us = (
        1e6 * (more.cpu_s - fewer.cpu_s) / (sizes[1] - sizes[0])
        for fewer, more in zip(small, large, strict=True)
    )
    print(f"CPU for each further case: pipeline {pipeline_us:.0f} µs, ", end="")
    print(f"monitor {monitor_us:.1f} µs ({monitor_us / pipeline_us:.1%})")
    print(f"Monitor's peak memory: {small[1].peak_mb:.0f} MB at {sizes[0]:,} cases, ", end="")
    print(f"{large[1].peak_mb:.0f} MB at {sizes[1]:,}")
    chance = random.Random(1)
    print(
        f"False alarms: {false_alarms(options.steady, chance)} in {options.steady:,} steady cases"
    )
    for quiet_cases in (1000, 2000, 3000, 5000, 20_000):
        delays = [delay(quiet_cases, chance) for _ in range(1000)]
        in_time, cuts = sum(cases <= 200 for cases in delays) / len(delays), quantiles(delays, n=20)
        print(f"From 1% to 10% after {quiet_cases:,} cases: {in_time:.1%} within 200; ", end="")
        print(f"median {cuts[9]:.0f}, 95th percentile {cuts[18]:.0f}")


if __name__ == "__main__":
    main()
