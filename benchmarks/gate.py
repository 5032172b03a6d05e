"""How often the polled gate opens wrongly, and what `gate` and `report` take as traffic grows.

Run: python benchmarks/gate.py --runs 2000 --cases 1000000
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from statistics import median

from workload import VETOLINE, checks, measure, outputs

from vetoline.quality.statistics.intervals import upper_bound

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.polling import BAD, BELIEVED, GOOD, opens_at


def simulate(runs: int) -> None:
    print(f"Target 95%, polled every 50 of 20,000 conversations; {runs:,} runs of each.")
    worlds = {f"wrong: {name}": world for name, world in BAD.items()}
    worlds["wrong: lenient judge, were it not corrected"] = BELIEVED
    worlds |= {f"right: {name}": world for name, world in GOOD.items()}
    for name, world in worlds.items():
        opened = [at for seed in range(runs) if (at := opens_at(world, seed))]
        after = f", after a median of {median(opened):,.0f}" if opened else ""
        at_most = upper_bound(len(opened), runs)
        print(f"{name:<46} opens {len(opened) / runs:>6.1%} (at most {at_most:.1%}){after}")


def read(count: int) -> None:
    gate = {"minPassRate": 0.5, "maxVetoes": count, "slices": {"language": "*"}}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "graders.json").write_text(json.dumps(checks()))
        (folder / "policy.json").write_text(json.dumps({"policyId": "bench", "gate": gate}))
        with (folder / "cases.jsonl").open("w") as lines:
            for number, row in enumerate(outputs(count)):
                lines.write(json.dumps(row | {"conversation_id": f"c{number // 3}"}) + "\n")
        for command in (["grade", "cases.jsonl"], ["gate"], ["report"]):
            used = measure([*VETOLINE, *command], folder)
            print(f"{count:>9,} cases: {command[0]:<6} {used.cpu_s:6.1f} s, {used.peak_mb:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="of each simulated world")
    parser.add_argument("--cases", type=int, default=50_000, help="in the larger store")
    options = parser.parse_args()
    for count in (options.cases // 10, options.cases) if options.cases else ():
        read(count)
    if options.runs:
        simulate(options.runs)


if __name__ == "__main__":
    main()
