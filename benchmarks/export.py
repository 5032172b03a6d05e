"""What `export` takes, whether it stays under 300 MB, and whether its counts equal `report`'s.

Run: python benchmarks/export.py --decisions 1000000
"""

import argparse
import asyncio
import json
import subprocess
import tempfile
from pathlib import Path

import duckdb
from read_model import decide, show
from workload import VETOLINE, bytes_in, measure

from vetoline.schemas.feedback import Feedback
from vetoline.schemas.records import STATUSES
from vetoline.schemas.topics import Topic
from vetoline.streams.opening import open_log

PEAK_MB_MAX = 300


async def add_feedback(store: Path) -> None:
    """For one case in twenty, and as much again for cases that were not sampled."""
    async with open_log(store, writing=True) as log:
        async for entries in log.read(Topic.DISPOSITIONS):
            given = [
                Feedback(ref=ref, name="thumb", value=value, comment="Why?", at=one.decided_at)
                for _, offset, one in entries
                if offset % 20 == 0
                for ref, value in ((one.case_id, "down"), (f"{one.case_id}-unsampled", "up"))
            ]
            await log.append(Topic.MASKED_FEEDBACK, given)


def run(folder: Path, count: int) -> None:
    print(f"{f'{count:,} decisions':<34}{'CPU s':>8}{'wall s':>9}{'peak MB':>10}")
    decide(folder, count, None)
    asyncio.run(add_feedback(folder / ".vetoline"))
    peaks_mb = []
    for what in ("export, from nothing", "export, caught up"):
        show(what, used := measure([*VETOLINE, "export", "tables"], folder))
        peaks_mb.append(used.peak_mb)
    print(f"The tables take {bytes_in(folder / 'tables') / 2**20:.1f} MB")
    report = json.loads(subprocess.check_output([*VETOLINE, "report", "--json"], cwd=folder))
    graded = {(name, s): one[s] for name, one in report["graders"].items() for s in STATUSES}
    thumbs = report["feedback"]["thumb"]
    rated = {(True,): thumbs["negative"], (False,): thumbs["count"] - thumbs["negative"]}
    for table, columns, reported in (
        ("decisions", "disposition", {(name,): n for name, n in report["dispositions"].items()}),
        ("grades", "grader, status", graded),
        ("feedback", "negative", rated),
    ):
        rows = duckdb.read_parquet(str(folder / "tables" / table / "*.parquet"))
        exported = {row[:-1]: row[-1] for row in rows.aggregate(f"{columns}, count(*)").fetchall()}
        if exported != {key: n for key, n in reported.items() if n}:
            raise SystemExit(f"export has {exported}, but report has {reported}")
        print(f"{table}: {sum(exported.values()):,} rows, counted by {columns} as in report")
    if max(peaks_mb) >= PEAK_MB_MAX:
        raise SystemExit(f"export took {max(peaks_mb):.0f} MB, which is not under {PEAK_MB_MAX}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=100_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        run(Path(name), args.decisions)


if __name__ == "__main__":
    main()
