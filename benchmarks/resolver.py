"""The resolver's memory and restart time, as its history grows. It reads Linux's /proc.

In full: python benchmarks/resolver.py --cases 100000 1000000
"""

import argparse
import asyncio
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import psutil
from msgspec.structs import replace
from through_kafka import broker, written
from workload import checks, judges, outputs

from support.commands import Project, wait_until
from support.contracts import contract
from support.topics import Topics
from vetoline.policy.contract import Contract
from vetoline.schemas import times
from vetoline.schemas.cases import make_case
from vetoline.schemas.jsontext import digest
from vetoline.schemas.records import Plan
from vetoline.schemas.topics import Topic
from vetoline.streams.batching import batched
from vetoline.streams.kafka.publisher import Publisher
from vetoline.streams.stages.checks import check_cases

PATIENCE_S = 3600


class Run(NamedTuple):
    # From starting the process to its last new decision.
    wall_s: float
    cpu_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.wall_s:.1f} s, {self.cpu_s:.1f} s of CPU, peak {self.peak_mb:.0f} MB"


class Bench:
    def __init__(self, project: Project, topics: Topics) -> None:
        self._project, self._topics = project, topics
        self._written = self.decided = 0

    def write_plans(self, release: Contract, count: int) -> None:
        """A hundred real plans, again and again under new keys."""

        def copies(plans: list[Plan]) -> Iterator[Plan]:
            for n in range(self._written, self._written + count):
                yield replace(plans[n % len(plans)], case_id=f"c{n}", case_key=digest(n))

        async def write() -> None:
            now = times.now()
            cases = [make_case(row, "", now) for row in outputs(100)]
            plans = (await check_cases(release, cases, now)).plans
            async with Publisher(self._topics.cluster, self._topics.layout) as publisher:
                await publisher.publish(Topic.POLICIES, release.definitions(now))
                wanted = [plan for plan in plans if bool(plan.awaited) == bool(release.judges)]
                for some in batched(copies(wanted), 10_000):
                    await publisher.publish(Topic.GRADES, some)

        asyncio.run(write())
        self._written += count

    def decide(self, count: int) -> Run:
        """Start a resolver, and stop it once it has decided so many more."""
        self.write_plans(contract(checks()), count)
        self.decided += count
        started = time.monotonic()
        worker = self._project.start("serve", "--role", "resolver")
        wait_until(lambda: worker.process.poll() is not None or self._is_done(), PATIENCE_S)
        assert worker.process.poll() is None, worker.output
        status = Path(f"/proc/{worker.process.pid}/status").read_text()
        peak_mb = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
        cpu_s = sum(psutil.Process(worker.process.pid).cpu_times()[:2])
        run = Run(time.monotonic() - started, cpu_s, peak_mb)
        worker.stop()
        return run

    def _is_done(self) -> bool:
        return written(self._topics.log, Topic.DISPOSITIONS) >= self.decided


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[10_000, 50_000])
    parser.add_argument("--open", type=int, default=10_000, help="cases to hold open at the end")
    options = parser.parse_args()
    with (
        broker() as address,
        tempfile.TemporaryDirectory() as folder,
        closing(Project(folder)) as project,
    ):
        topics = Topics(address, partitions=8)
        project.env |= topics.env
        bench, index = Bench(project, topics), Path(folder, ".vetoline")
        for size in sorted(options.cases):
            print(f"Up to {size:,} decided cases: {bench.decide(size - bench.decided)}")
            index_mb = sum(path.stat().st_size for path in index.rglob("*.sqlite*")) / 2**20
            # A hundred, so that every partition has one to decide.
            print(f"  Restart with its index of {index_mb:.0f} MB: {bench.decide(100)}")
            shutil.rmtree(index)
            print(f"  Restart without it: {bench.decide(100)}", flush=True)
        bench.write_plans(contract(checks() + judges(), timeoutSeconds=PATIENCE_S), options.open)
        print(f"With {options.open:,} open cases: {bench.decide(100)}")


if __name__ == "__main__":
    main()
