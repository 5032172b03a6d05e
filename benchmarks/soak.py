"""Disk and memory over many short retention periods: topics, indexes, a worker and the console.

The broker itself removes the records. It exits 1 if anything grew, or a count went wrong.
In full: python benchmarks/soak.py --periods 12 --period 60 --rate 300
"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from workload import checks, judge_server, judges, outputs

from support.commands import COMMAND, Project, Running, clean_environment
from support.console import Console
from support.contracts import write_contract
from support.fleet import Traffic
from support.topics import Topics
from vetoline.schemas.topics import COMPACTED
from vetoline.streams.kafka.configs import configs_of, set_configs
from vetoline.streams.kafka.local import LocalKafka, free_port

# The broker's own housekeeping, sped up as the period is.
PROMPT_BROKER = {
    "log.retention.check.interval.ms": "1000",
    "log.initial.task.delay.ms": "1000",
    "log.segment.delete.delay.ms": "0",
    "log.cleaner.backoff.ms": "1000",
}
# The periods in which things fill up. The rest are compared, the later half with the earlier.
FILLING = 4
GROWTH_MAX = 1.1


def files_mb(folder: Path, pattern: str) -> float:
    total = 0
    for path in folder.glob(pattern):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total / 1e6


def resident_mb(running: Running) -> float:
    command = ["ps", "-o", "rss=", "-p", str(running.process.pid)]
    return int(subprocess.check_output(command)) * 1024 / 1e6


async def compact_promptly(topics: Topics, segment_ms: int) -> None:
    configs = await configs_of(topics.cluster, COMPACTED)
    own = {
        topic: one.own | {"segment.ms": str(segment_ms)} for topic, one in configs.items() if one
    }
    await set_configs(topics.cluster, own)


def result_of(project: Project, *args: str) -> dict:
    env = clean_environment(**project.env)
    done = subprocess.run(
        [*COMMAND, *args, "--json"], cwd=project.folder, env=env, capture_output=True
    )
    return json.loads(done.stdout or sys.exit(done.stderr.decode()))


def soak(folder: Path, stack: ExitStack, periods: int, period_s: int, rate: int) -> list[str]:
    """Prints each period's peaks, and returns what went wrong."""
    broker = LocalKafka(folder / "kafka", free_port(), PROMPT_BROKER)
    asyncio.run(broker.start())
    stack.callback(broker.stop)
    topics, project = Topics(broker.address, 4), stack.enter_context(closing(Project(folder)))
    project.env |= topics.env
    project.env |= {"OPENAI_BASE_URL": stack.enter_context(judge_server()), "OPENAI_API_KEY": "k"}
    write_contract(project, checks() + judges()[:1])
    project.run("retention", f"{period_s}s")
    asyncio.run(compact_promptly(topics, period_s * 100))
    worker, console, store = project.serve(), Console(project), folder / ".vetoline"
    gauges = {
        "topics": lambda: files_mb(broker.folder, f"data/{topics.cluster.prefix}.*/*.log"),
        "resolver index": lambda: files_mb(store, "resolver/*.sqlite"),
        "read model": lambda: files_mb(store, "read-model/*/cache.sqlite"),
        "text index": lambda: files_mb(store, "read-model/*/text/cache.sqlite"),
        "journals": lambda: files_mb(store, "**/*-wal"),
        "worker RSS": lambda: resident_mb(worker),
        "console RSS": lambda: resident_mb(console.running),
    }
    # Each has a slice of its own, as a user's id would be, and one in 500 is not JSON.
    rows = (
        row | {"slices": {"user": row["id"]}} if number % 500 else b"{junk %d" % number
        for number, row in enumerate(outputs(10**9))
    )
    traffic, peaks, problems = Traffic(topics, rows, rate), [], []
    traffic.start()
    began = time.monotonic()
    print(f"{'Peak MB in period':>17}{'sent':>9}{'counted':>9}", *(f"{x:>14}" for x in gauges))
    for period in range(1, periods + 1):
        samples = []
        while not samples or time.monotonic() < began + period * period_s:
            rated = (row["id"] for row in traffic.accepted[-5:] if isinstance(row, dict))
            thumbs = ({"ref": ref, "name": "thumb", "value": "up"} for ref in rated)
            topics.put("feedback", [json.dumps(one).encode() for one in thumbs])
            samples.append([gauge() for gauge in gauges.values()])
            time.sleep(1)
        peaks.append([max(column) for column in zip(*samples, strict=True)])
        gate = result_of(project, "gate", "--until", f"{period_s // 2}s")
        wrong = (one for one in gate["reasons"] if one["code"] in ("lost", "frozen"))
        problems += (f"period {period}: {one['message']}" for one in wrong)
        if pending := gate["cases"]["pending"]:
            problems.append(f"period {period}: {pending} old cases are pending")
        counts = f"{period:>17}{len(traffic.accepted):>9,}{console.get('/cases').size:>9,}"
        print(counts, *(f"{peak:>14.1f}" for peak in peaks[-1]), flush=True)
    proof = result_of(project, "replay")
    traffic.end()
    print(f"replay: {proof['checked']:,} checked, {len(proof['differences'])} differences")
    problems += ["replay differs"] * bool(proof["differences"])
    for name, column in zip(gauges, zip(*peaks[FILLING:], strict=True), strict=True):
        earlier, later = max(column[: len(column) // 2]), max(column[len(column) // 2 :])
        problems += [f"{name} grew from {earlier:.1f} to {later:.1f} MB"] * (
            later > GROWTH_MAX * earlier
        )
    return problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--periods", type=int, default=12, help="At least 6.")
    parser.add_argument("--period", type=int, default=30, help="The retention, in seconds.")
    parser.add_argument("--rate", type=int, default=60, help="Outputs a second.")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        problems = soak(Path(folder), stack, args.periods, args.period, args.rate)
    print("\n".join(problems) or "Nothing grew by more than a tenth.")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
