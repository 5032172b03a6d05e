"""Time and memory of `calibrate` beside `grade`, on the same labelled cases."""

import argparse
import json
import tempfile
from contextlib import nullcontext
from pathlib import Path

from workload import VETOLINE, checks, judge_server, judges, measure, outputs


def write_cases(path: Path, count: int, graders: list[dict]) -> None:
    """Every grader and the policy has a label, and one label in 23 disagrees."""
    faulty = {grader["name"]: number for number, grader in enumerate(checks())}
    with path.open("w") as lines:
        for number, row in enumerate(outputs(count)):
            fails = {g["name"]: faulty.get(g["name"]) == number % 100 for g in graders}
            fails["disposition"] = any(fails.values())
            row["labels"] = {
                name: "fail" if failing != (number % 23 == place) else "pass"
                for place, (name, failing) in enumerate(fails.items())
            }
            lines.write(json.dumps(row) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--judges", action="store_true", help="add two scripted judges")
    options = parser.parse_args()
    graders = checks() + (judges() if options.judges else [])
    server = judge_server() if options.judges else nullcontext("")
    with tempfile.TemporaryDirectory() as name, server as url:
        folder = Path(name)
        (folder / "graders.json").write_text(json.dumps(graders))
        # The labels disagree on purpose, which by default would fail the calibration.
        names = [*(grader["name"] for grader in graders), "disposition"]
        blocking = {name: {"maxFalseAccepts": options.cases} for name in names}
        policy = {"policyId": "benchmark", "calibration": {"blocking": blocking}}
        (folder / "policy.json").write_text(json.dumps(policy))
        write_cases(folder / "cases.jsonl", options.cases, graders)
        used = {
            command: measure(
                [*VETOLINE, command, "cases.jsonl", "--store", command],
                folder,
                OPENAI_BASE_URL=url,
                OPENAI_API_KEY="none",
            )
            for command in ("grade", "calibrate")
        }
    print(f"{options.cases:,} cases of 1 KB, {len(graders)} graders")
    for command, (cpu_s, wall_s, peak_mb) in used.items():
        print(f"{command:10} {cpu_s:7.2f} s CPU {wall_s:7.2f} s wall {peak_mb:6.0f} MB")
    grade, calibrate = used.values()
    cpu, wall = calibrate.cpu_s / grade.cpu_s, calibrate.wall_s / grade.wall_s
    print(f"calibrate / grade: {cpu:.2f} CPU, {wall:.2f} wall (the target is at most 2)")


if __name__ == "__main__":
    main()
