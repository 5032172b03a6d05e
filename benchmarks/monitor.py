"""The monitor's share of the pipeline's CPU on Kafka, and its memory.

Run: python benchmarks/monitor.py [--cases N]
"""

import argparse
import asyncio
import json
import tempfile
from pathlib import Path

from through_kafka import broker, decide_backlog, new_topics, serve_until
from workload import Usage, checks, write_outputs

from vetoline.analytics.freezes import last_checkpoint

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=50_000, help="through Kafka")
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


if __name__ == "__main__":
    main()
