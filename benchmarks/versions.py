"""How often `compare` finds a winner between equal versions, and a planted gain and loss.

Run: python benchmarks/versions.py --runs 2000
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.simulated_versions import false_alarms, planted_found

EQUAL = [(0.8, 0.8)] * 6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="ten times as many for one look")
    runs = parser.parse_args().runs
    print(f"{'Equal versions, 6 slices':<44}{'winner':>8}{'worse slice':>13}")
    for paired in (True, False):
        for cases, times in ((120, 1), (1800, 1), (180, 50)):
            design = {"paired": paired, "polled": times > 1, "times": times}
            # One look is quick, and its rate is near enough to 5% to need the precision.
            winner, worse = false_alarms(runs * (10 if times == 1 else 1), EQUAL, cases, **design)
            looks = "once" if times == 1 else f"{times} looks up to {cases * times:,}"
            name = f"{'paired' if paired else 'unpaired'}, {cases:,} a side, {looks}"
            print(f"{name:<44}{winner:>8.1%}{worse:>13.1%}", flush=True)
    for polled, name in ((False, "once"), (True, "on a live log")):
        print(f"+8 points overall and -25 in a sixth, {name}: {planted_found(runs, polled):.1%}")


if __name__ == "__main__":
    main()
