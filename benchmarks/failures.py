"""What `failures` takes, and how well it finds planted modes in a grader's reasons.

Run: python benchmarks/failures.py --failures 100000
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from read_model import show
from workload import VETOLINE, measure

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.planted_failures import MODES, planted

# It fails each case with the planted reason, as a judge would but with no calls.
SOURCE = "def grade(sample, item):\n    return False, item['reason']"


def run(folder: Path, count: int) -> None:
    truth = {}
    with (folder / "cases.jsonl").open("w") as lines:
        for number, (mode, reason) in enumerate(planted(count)):
            truth[f"c{number}"] = mode
            print(json.dumps({"id": f"c{number}", "output": "x", "reason": reason}), file=lines)
    (folder / "graders.json").write_text(json.dumps([{"type": "python", "source": SOURCE}]))
    print(f"{f'{count:,} failures':<34}{'CPU s':>8}{'wall s':>9}{'peak MB':>10}")
    show("grade", measure([*VETOLINE, "grade", "cases.jsonl"], folder))
    show("failures, from nothing", measure([*VETOLINE, "failures"], folder))
    found = json.loads(subprocess.check_output([*VETOLINE, "failures", "--json"], cwd=folder))
    top = [Counter(map(truth.get, mode["case_ids"])) for mode in found["modes"][: len(MODES)]]
    held, pure = sum(one.total() for one in top), sum(max(one.values()) for one in top)
    print(f"The top {len(top)} modes hold {held / count:.1%}, at {pure / held:.1%} purity")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--failures", type=int, default=100_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        run(Path(name), args.failures)


if __name__ == "__main__":
    main()
