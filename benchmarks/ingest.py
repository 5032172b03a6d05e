"""Outputs per CPU-second of HTTP ingest and of screening, and memory at ten times the load.

Run: python benchmarks/ingest.py [--outputs 200000] [--seconds 60]
"""

import argparse
import asyncio
import itertools
import json
import re
import tempfile
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import aiohttp
import psutil
from through_kafka import broker, new_topics, written
from workload import VETOLINE, checks, environment, measure, outputs, write_outputs

from vetoline.schemas.topics import Topic
from vetoline.streams.log import records_of

BATCH_OUTPUTS = 500
# Enough that the worker, and not the wait for an answer, sets the pace.
CLIENTS = 32
OVERLOAD = 10
# Each request puts its own number here, so that no output is a repeat.
MARK = "########"


def json_lines() -> bytes:
    rows = ({**row, "id": MARK + row["id"]} for row in outputs(BATCH_OUTPUTS))
    return "\n".join(map(json.dumps, rows)).encode()


@contextmanager
def worker(folder: Path, env: dict[str, str], *options: str) -> Iterator[tuple[psutil.Popen, str]]:
    """A worker that is ready, and the address of its HTTP server."""
    log_path = folder / "worker.log"
    with log_path.open("w") as log:
        command = [*VETOLINE, "serve", "--http", "0", *options]
        process = psutil.Popen(command, cwd=folder, env=environment(**env), stderr=log)
    try:
        while "Ready" not in (said := log_path.read_text()):
            assert process.poll() is None, said
            time.sleep(0.05)
        yield process, re.findall(r"Listening on (\S+)", said)[0]
    finally:
        process.kill()
        process.wait()


def cpu_s(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


class Client:
    def __init__(self, url: str, body: bytes, content_type: str = "application/json") -> None:
        self._url, self._body, self._headers = url, body, {"Content-Type": content_type}
        self._numbers = itertools.count()
        self.answers: Counter[int | str] = Counter()

    async def at_its_pace(self, requests: int, clients: int = CLIENTS) -> None:
        """Each client waits for its answer before it sends again."""

        async def one_client() -> None:
            for _ in left:
                await self._post(session)

        left = iter(range(requests))
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(one_client() for _ in range(clients)))

    async def at_a_rate(self, per_second: float, seconds: float) -> None:
        """Whether or not earlier requests have been answered."""
        end, posts = time.monotonic() + seconds, []
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=500)) as session:
            while (left_s := end - time.monotonic()) > 0:
                due = int((seconds - left_s) * per_second) - len(posts)
                posts += (asyncio.create_task(self._post(session)) for _ in range(due))
                await asyncio.sleep(0.01)
            await asyncio.gather(*posts)

    async def _post(self, session: aiohttp.ClientSession) -> None:
        async def body() -> AsyncIterator[bytes]:
            yield self._body.replace(MARK.encode(), b"%08d" % next(self._numbers))

        try:
            async with session.post(self._url, data=body(), headers=self._headers) as response:
                await response.read()
                self.answers[response.status] += 1
        except aiohttp.ClientError as error:
            self.answers[type(error).__name__] += 1


def ingest(address: str, folder: Path, count: int) -> None:
    log, env = new_topics(address)
    # A resolver with nothing to resolve, since a worker needs a role.
    with worker(folder, env, "--role", "resolver") as (process, url):
        client, began_s = Client(f"{url}/v1/outputs", json_lines()), cpu_s(process)
        asyncio.run(client.at_its_pace(count // BATCH_OUTPUTS))
        used_s, taken = cpu_s(process) - began_s, written(log, Topic.OUTPUTS)
        assert taken >= client.answers[200] * BATCH_OUTPUTS > 0, client.answers
        print(f"Ingest of JSON lines, {BATCH_OUTPUTS} a request: ", end="")
        print(f"{taken / used_s:,.0f} outputs per CPU-second")


def screening(address: str, folder: Path, count: int) -> None:
    log, env = new_topics(address)
    policy = folder / "sampled.json"
    policy.write_text(json.dumps({"policyId": "sampled", "sampling": {"rate": 0.01}}))
    cases = write_outputs(folder / "cases.jsonl", count)
    with worker(folder, env, "--role", "intake", "--policy", str(policy)) as (process, _):
        began_s, screened = cpu_s(process), 0
        measure([*VETOLINE, "send", cases], folder, **env)
        while screened + written(log, Topic.CASES) < count:
            assert process.poll() is None, "the worker has ended"
            time.sleep(0.5)
            screened = sum(one.screened for one in asyncio.run(records_of(log, Topic.TOTALS)))
        used_s = cpu_s(process) - began_s
    certain = sum(case.probability == 1 for case in asyncio.run(records_of(log, Topic.CASES)))
    print(f"Screening at a rate of 1%: {count / used_s:,.0f} outputs per CPU-second; ", end="")
    print(f"{certain:,} of {count // 50:,} vetoes kept, {screened:,} outputs left out")


def overload(address: str, folder: Path, count: int, seconds: float) -> None:
    log, env = new_topics(address)
    with worker(folder, env) as (process, url):
        client, began = Client(f"{url}/v1/outputs", json_lines()), time.monotonic()
        asyncio.run(client.at_its_pace(count // BATCH_OUTPUTS))
        capacity = client.answers[200] / (time.monotonic() - began)
        client.answers.clear()
        before, samples_mb = written(log, Topic.OUTPUTS), []
        with ThreadPoolExecutor() as pool:
            load = pool.submit(asyncio.run, client.at_a_rate(OVERLOAD * capacity, seconds))
            while not load.done():
                samples_mb.append(process.memory_info().rss / 2**20)
                time.sleep(0.1)
            load.result()
    size = len(samples_mb) // 5
    peaks = ", ".join(f"{max(samples_mb[n * size : (n + 1) * size]):.0f}" for n in range(5))
    offered, taken = client.answers.total() * BATCH_OUTPUTS, client.answers[200] * BATCH_OUTPUTS
    print(f"A worker with every role takes {capacity * BATCH_OUTPUTS:,.0f} outputs a second")
    print(f"Offered {OVERLOAD} times that for {seconds:g} s, peak memory by fifths: {peaks} MB")
    print(f"  {offered:,} offered, {taken:,} acknowledged, ", end="")
    print(f"{written(log, Topic.OUTPUTS) - before:,} on Kafka; answers {dict(client.answers)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--outputs", type=int, default=20_000)
    parser.add_argument("--seconds", type=float, default=10, help="of overload")
    options = parser.parse_args()
    with broker() as address, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "graders.json").write_text(json.dumps(checks()))
        ingest(address, folder, options.outputs)
        screening(address, folder, options.outputs)
        overload(address, folder, options.outputs, options.seconds)


if __name__ == "__main__":
    main()
