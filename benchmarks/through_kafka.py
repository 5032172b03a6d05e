"""CPU and memory of one worker with every role, and the time from `send` to a veto.

Run: python benchmarks/through_kafka.py
"""

import asyncio
import json
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import aclosing, contextmanager
from pathlib import Path
from statistics import quantiles

from workload import (
    VETOLINE,
    Usage,
    checks,
    environment,
    judge_server,
    judges,
    measure,
    outputs,
    usage_of,
    write_outputs,
)

from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.cluster import Cluster
from vetoline.streams.kafka.local import LocalKafka, free_port
from vetoline.streams.kafka.log import KafkaLog
from vetoline.streams.kafka.topics import ensure_topics

SIZES = (10_000, 110_000)
LIVE_RATE = 500
LIVE_SECONDS = 40


@contextmanager
def broker() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        kafka = LocalKafka(Path(folder), free_port())
        asyncio.run(kafka.start())
        try:
            yield kafka.address
        finally:
            kafka.stop()


def new_topics(address: str) -> tuple[KafkaLog, dict[str, str]]:
    cluster = Cluster(address, f"bench-{uuid.uuid4().hex[:8]}", plaintext=True)
    log = KafkaLog(cluster, asyncio.run(ensure_topics(cluster)))
    return log, {"VETOLINE_KAFKA": address, "VETOLINE_PREFIX": cluster.prefix}


def written(log: KafkaLog, topic: Topic) -> int:
    return sum(asyncio.run(log.ends(topic)).values())


def serve_until(is_done: Callable[[], bool], folder: Path, env: dict, *options: str) -> Usage:
    started = time.monotonic()
    worker = subprocess.Popen(
        [*VETOLINE, "serve", *options],
        cwd=folder,
        env=environment(**env),
        stderr=subprocess.DEVNULL,
    )
    try:
        while not is_done():
            assert worker.poll() is None, "the worker has ended"
            time.sleep(0.5)
    finally:
        worker.terminate()
    return usage_of(worker, started)


def decide_backlog(log: KafkaLog, env: dict, cases: Path, count: int, *options: str) -> Usage:
    """Send the cases, and only then start a worker. Returns what it used to decide them."""
    measure([*VETOLINE, "send", cases], cases.parent, **env)
    return serve_until(
        lambda: written(log, Topic.DISPOSITIONS) >= count, cases.parent, env, *options
    )


def grade_backlog(address: str, cases: Path, count: int) -> tuple[Usage, dict[str, str]]:
    """What the worker used to decide these cases, and their dispositions by id."""
    log, env = new_topics(address)
    return decide_backlog(log, env, cases, count), asyncio.run(_dispositions(log))


async def _dispositions(log: KafkaLog) -> dict[str, str]:
    batches = log.read(Topic.DISPOSITIONS)
    return {e.record.case_id: e.record.disposition async for batch in batches for e in batch}


def veto_latencies_ms(address: str, folder: Path) -> list[float]:
    """From writing a line to `vetoline send -` to reading its veto, while every judge hangs."""
    (folder / "graders.json").write_text(json.dumps(checks() + judges()))
    log, env = new_topics(address)
    with judge_server(delay_s=3600) as url:
        options = {"cwd": folder, "env": environment(**env, OPENAI_BASE_URL=url)}
        worker = subprocess.Popen([*VETOLINE, "serve"], stderr=subprocess.PIPE, **options)
        sender = subprocess.Popen(
            [*VETOLINE, "send", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, **options
        )
        try:
            next(line for line in worker.stderr if b"Ready" in line)
            return asyncio.run(_feed_and_watch(sender, log))
        finally:
            for process in (sender, worker):
                process.kill()
                process.wait()


async def _feed_and_watch(sender: subprocess.Popen, log: KafkaLog) -> list[float]:
    rows = [(row["id"], json.dumps(row).encode()) for row in outputs(LIVE_RATE * LIVE_SECONDS)]
    # The first seconds hold the imports and connections of a worker that has just started.
    vetoed = {id for n, (id, _) in enumerate(rows) if n % 100 < 2 and n >= 5 * LIVE_RATE}
    sent_at: dict[str, float] = {}

    def feed() -> None:
        started = time.monotonic()
        for number, (id, line) in enumerate(rows):
            sent_at[id] = started + number / LIVE_RATE
            time.sleep(max(0, sent_at[id] - time.monotonic()))
            sender.stdin.write(line + b"\n")
            sender.stdin.flush()

    feeding = asyncio.create_task(asyncio.to_thread(feed))
    latencies = []
    async with aclosing(log.read(Topic.DISPOSITIONS, follow=True)) as batches:
        async for batch in batches:
            ids = (entry.record.case_id for entry in batch)
            latencies += (1000 * (time.monotonic() - sent_at[id]) for id in ids if id in vetoed)
            if len(latencies) == len(vetoed):
                break
    await feeding
    return latencies


def main() -> None:
    with broker() as address, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "graders.json").write_text(json.dumps(checks()))
        small, large = (
            grade_backlog(address, write_outputs(folder / "cases.jsonl", count), count)[0]
            for count in SIZES
        )
        marginal = (SIZES[1] - SIZES[0]) / (large.cpu_s - small.cpu_s)
        print(f"Cases per worker CPU-second: {marginal:,.0f} marginal, ", end="")
        print(f"{SIZES[1] / large.cpu_s:,.0f} with start-up; peak memory {large.peak_mb:.0f} MB")
        latencies = veto_latencies_ms(address, folder)
        cuts = quantiles(latencies, n=100)
        print(f"Send to veto at {LIVE_RATE} outputs a second, {len(latencies)} vetoes: ", end="")
        print(f"median {cuts[49]:.0f} ms, p99 {cuts[98]:.0f} ms")


if __name__ == "__main__":
    main()
