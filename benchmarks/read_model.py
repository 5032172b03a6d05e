"""What `gate` and `report` take: from nothing, once caught up, and after new decisions.

Run: python benchmarks/read_model.py --decisions 1000000 [--kafka]
"""

import argparse
import asyncio
import json
import tempfile
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

from msgspec.structs import replace
from through_kafka import broker, decide_backlog, new_topics
from workload import VETOLINE, Usage, bytes_in, checks, measure, outputs

from vetoline.schemas.jsontext import digest
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.cluster import Cluster
from vetoline.streams.opening import open_log

PIPELINE = ("--role", "intake", "--role", "checks", "--role", "resolver")
TURNS = 3


def show(what: str, used: Usage) -> None:
    print(f"{what:<34}{used.cpu_s:>8.1f}{used.wall_s:>9.1f}{used.peak_mb:>10.0f}", flush=True)


def decide(folder: Path, count: int, address: str | None) -> tuple[Path | Cluster, dict[str, str]]:
    """Grade conversations of a few turns. Returns the log, and the environment that names it."""
    gate = {"minPassRate": 0.5, "maxVetoes": count, "slices": {"language": "*"}}
    (folder / "graders.json").write_text(json.dumps(checks()))
    (folder / "policy.json").write_text(json.dumps({"policyId": "bench", "gate": gate}))
    with (path := folder / "cases.jsonl").open("w") as lines:
        for number, row in enumerate(outputs(count)):
            lines.write(json.dumps(row | {"conversation_id": digest(number // TURNS)}) + "\n")
    if address is None:
        show("grade", measure([*VETOLINE, "grade", path], folder))
        return folder / ".vetoline", {}
    log, env = new_topics(address)
    show("grade (intake, checks, resolver)", decide_backlog(log, env, path, count, *PIPELINE))
    return log.cluster, env


async def add_decisions(place: Path | Cluster, count: int) -> None:
    """Copies of the first decisions under new keys, since a store's run cannot be graded on."""
    async with open_log(place, writing=True) as log:
        left = count
        async for entries in log.read(Topic.DISPOSITIONS):
            some = [entry.record for entry in islice(entries, left)]
            copies = [replace(one, case_key=digest([one.case_key, count])) for one in some]
            await log.append(Topic.DISPOSITIONS, copies)
            if not (left := left - len(some)):
                return


def run(folder: Path, count: int, address: str | None) -> None:
    def timed(what: str, *command: str) -> None:
        show(what, measure([*VETOLINE, *command], folder, **env))

    print(f"{f'{count:,} decisions':<34}{'CPU s':>8}{'wall s':>9}{'peak MB':>10}")
    place, env = decide(folder, count, address)
    timed("gate, from nothing", "gate")
    timed("gate, caught up", "gate")
    timed("report, caught up", "report")
    timed("report of a slice and a day", "report", "--slice", "language=de", "--since", "24h")
    print(f"The read model takes {bytes_in(folder / '.vetoline' / 'read-model') / 2**20:.0f} MB")
    for more in (count // 100, count // 10):
        asyncio.run(add_decisions(place, more))
        timed(f"report after {more:,} more", "report")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=100_000)
    parser.add_argument("--kafka", action="store_true", help="a local broker, not a store")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as name,
        broker() if args.kafka else nullcontext() as address,
    ):
        run(Path(name), args.decisions, address)


if __name__ == "__main__":
    main()
