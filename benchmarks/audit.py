"""The time and memory of replay, a shadow run, an archive and explain, as a store grows."""

import argparse
import json
import tempfile
from pathlib import Path

from workload import VETOLINE, bytes_in, checks, measure, outputs, write_outputs


def run(folder: Path, count: int) -> None:
    (folder / "graders.json").write_text(json.dumps(checks()))
    veto = {"grader": "sign_off", "when": "fail"}
    (folder / "new.json").write_text(json.dumps({"policyId": "new", "vetoes": [veto]}))
    measure([*VETOLINE, "grade", write_outputs(folder / "cases.jsonl", count)], folder)
    first = next(outputs(1))["id"]
    print(f"{count:,} cases")
    for name, args in {
        "replay": ["replay"],
        "explain": ["explain", first],
        "archive": ["archive", "kept"],
        "archive, nothing new": ["archive", "kept"],
        "replay of the archive": ["replay", "--store", "kept"],
        "explain from the archive": ["explain", first, "--store", "kept"],
        "shadow run": ["replay", "--policy", "new.json"],
    }.items():
        usage = measure([*VETOLINE, *args], folder)
        print(f"  {name:<25} {usage.cpu_s:>7.2f} s of CPU, {usage.peak_mb:>4.0f} MB")
    print(f"  the archive takes {bytes_in(folder / 'kept') / count:,.0f} bytes a case")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[10_000])
    for count in parser.parse_args().cases:
        with tempfile.TemporaryDirectory() as scratch:
            run(Path(scratch), count)


if __name__ == "__main__":
    main()
