"""How long vetoes wait while their worker scans one large output of near misses of phone numbers.

In full: python benchmarks/neighbour.py --bytes 3000000
"""

import argparse
import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, aclosing
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from workload import leaked_key

from support.commands import Project
from support.contracts import output, write_contract
from support.topics import Topics
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.local import LocalKafka, free_port
from vetoline.streams.kafka.publisher import ProducerRecord

GRADERS = [{"type": kind, "name": kind} for kind in ("secret_scan", "pii_scan")]


def near_misses(size_bytes: int) -> str:
    """No North American exchange begins with 1."""
    draw = random.Random(1).randint
    numbers = range(size_bytes // 16)
    return "".join(f"({draw(200, 999)}) {draw(100, 199)}-{draw(1000, 9999)}, " for _ in numbers)


async def measure(topics: Topics, size_bytes: int) -> None:
    decided: dict[str, float] = {}

    async def follow() -> None:
        async for entries in topics.log.read(Topic.DISPOSITIONS, follow=True):
            decided.update((entry.record.case_id, time.monotonic()) for entry in entries)

    async def send(id: str, text: str) -> float:
        record = ProducerRecord(None, json.dumps(output(id, text)).encode())
        await topics.log.publisher.send(Topic.OUTPUTS, [record])
        return time.monotonic()

    async def veto_s(number: int) -> float:
        sent = await send(str(number), leaked_key(number))
        while str(number) not in decided:
            await asyncio.sleep(0.05)
        return decided[str(number)] - sent

    async with aclosing(topics.log):
        following, numbers = asyncio.create_task(follow()), count()
        alone = [await veto_s(next(numbers)) for _ in range(25)][5:]
        began, beside = await send("large", near_misses(size_bytes)), []
        while "large" not in decided:
            beside.append(await veto_s(next(numbers)))
        following.cancel()
    print(f"The large output was decided after {decided['large'] - began:.1f} s.")
    for title, waits in (("Alone", alone), ("Beside it", beside)):
        median = statistics.median(waits)
        print(f"{title}, {len(waits)} vetoes took {median:.2f} s, and {max(waits):.2f} s at most.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bytes", type=int, default=1_000_000)
    size_bytes = parser.parse_args().bytes
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker, project = LocalKafka(folder / "kafka", free_port()), Project(folder)
        stack.callback(broker.stop)
        stack.callback(project.close)
        asyncio.run(broker.start())
        topics = Topics(broker.address)
        project.env |= topics.env
        write_contract(project, GRADERS)
        project.serve()
        asyncio.run(measure(topics, size_bytes))


if __name__ == "__main__":
    main()
