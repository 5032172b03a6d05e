"""What `export` takes, and whether its counts equal those of `report`.

Run: python benchmarks/export.py --decisions 1000000
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import duckdb
from read_model import decide, show
from workload import VETOLINE, bytes_in, measure


def run(folder: Path, count: int) -> None:
    print(f"{f'{count:,} decisions':<34}{'CPU s':>8}{'wall s':>9}{'peak MB':>10}")
    decide(folder, count, None)
    for what in ("export, from nothing", "export, caught up"):
        show(what, measure([*VETOLINE, "export", "tables"], folder))
    print(f"The tables take {bytes_in(folder / 'tables') / 2**20:.1f} MB")
    report = json.loads(subprocess.check_output([*VETOLINE, "report", "--json"], cwd=folder))
    table = duckdb.read_parquet(str(folder / "tables" / "decisions" / "*.parquet"))
    exported = dict(table.aggregate("disposition, count(*)").fetchall())
    reported = {name: cases for name, cases in report["dispositions"].items() if cases}
    if exported != reported:
        raise SystemExit(f"export has {exported}, but report has {reported}")
    print(f"Both export and report count {reported}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=100_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        run(Path(name), args.decisions)


if __name__ == "__main__":
    main()
