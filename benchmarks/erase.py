"""The time and memory of erasing one person from a store and from its archive."""

import argparse
import json
import tempfile
from pathlib import Path

from workload import VETOLINE, checks, measure, outputs

_CASES_OF_THE_PERSON = 100


def run(folder: Path, count: int, with_archive: bool) -> None:
    (folder / "graders.json").write_text(json.dumps(checks()))
    # Evenly spread, so that each of the person's cases is in a block of its own.
    people = max(count // _CASES_OF_THE_PERSON, 1)
    with (folder / "cases.jsonl").open("w") as lines:
        for number, row in enumerate(outputs(count)):
            source = {"user_id": f"user-{number % people:07}"}
            lines.write(json.dumps(row | {"source": source}) + "\n")
    measure([*VETOLINE, "grade", "cases.jsonl"], folder)
    places = {"store": ".vetoline"}
    if with_archive:
        measure([*VETOLINE, "archive", "kept"], folder)
        places["archive"] = "kept"
    print(f"{count:,} cases, of which about {_CASES_OF_THE_PERSON} are the person's")
    for name, place in places.items():
        who = ["--user", "user-0000000", "--by", "benchmark", "--reason", "Asked."]
        usage = measure([*VETOLINE, "erase", *who, "--store", place], folder)
        print(
            f"  {name:<8} {usage.wall_s:>6.1f} s, {usage.cpu_s:>6.1f} s of CPU, "
            f"{usage.peak_mb:>4.0f} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, nargs="+", default=[10_000])
    parser.add_argument("--archive", action="store_true", help="Erase from an archive too.")
    arguments = parser.parse_args()
    for count in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch:
            run(Path(scratch), count, arguments.archive)


if __name__ == "__main__":
    main()
