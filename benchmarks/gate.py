"""How often the polled gate opens wrongly, and how many labels a sound release needs.

Run: python benchmarks/gate.py --runs 2000
"""

import argparse
import sys
from math import inf
from pathlib import Path
from statistics import median

from vetoline.quality.statistics.intervals import upper_bound

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.polling import BAD, BELIEVED, GOOD, JUDGED, labels_to_open, opens_at


def simulate(runs: int) -> None:
    print(f"Polled every 50 of 20,000 conversations; {runs:,} runs of each.")
    worlds = {f"wrong: {name}": world for name, world in BAD.items()}
    worlds |= {f"control: {name}": world for name, world in BELIEVED.items()}
    worlds |= {f"right: {name}": world for name, world in GOOD.items()}
    for name, world in worlds.items():
        opened = [at for seed in range(runs) if (at := opens_at(world, seed))]
        after = f", after a median of {median(opened):,.0f}" if opened else ""
        at_most = upper_bound(len(opened), runs)
        print(f"{name:<54} opens {len(opened) / runs:>6.1%} (at most {at_most:.1%}){after}")


def count_labels(runs: int) -> None:
    print("Traffic 97% good, target 90%, polled every 10 of 2,000 labels.")
    for name, world in JUDGED.items():
        needed = [labels_to_open(world, seed) or inf for seed in range(runs)]
        print(f"{name:<54} opens after a median of {median(needed):,.0f} labels")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="of each simulated world")
    runs = parser.parse_args().runs
    simulate(runs)
    count_labels(runs)


if __name__ == "__main__":
    main()
