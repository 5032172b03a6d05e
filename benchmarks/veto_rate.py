"""The delay and the false alarms of the monitor's alert on a veto rate, by simulation.

Run: python benchmarks/veto_rate.py [--steady N] [--runs N]
"""

import argparse
import random
from math import inf
from statistics import median

from vetoline.quality.statistics.drift import Drift

USUAL = 0.01
STEADY_RUN_CASES = 100_000
# The new rate, the cases within which it should be found, and the cases before it begins.
CHANGES = (
    (0.02, 25_000, (1000, 2000, 3000, 5000, 20_000)),
    (0.1, 200, (1000, 3000, 20_000)),
)


def cases_until_alert(drift: Drift, rate: float, cases_max: int, chance: random.Random) -> float:
    for number in range(1, cases_max + 1):
        drift.add(chance.random() < rate)
        if drift.change:
            return number
    return inf


def delay(quiet_cases: int, rate: float, cases_max: int, chance: random.Random) -> float:
    """A run whose alert comes before the change is a false alarm, and is drawn again."""
    while cases_until_alert(drift := Drift(), USUAL, quiet_cases, chance) < inf:
        pass
    return cases_until_alert(drift, rate, cases_max, chance)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steady", type=int, default=400, help="runs of 100,000 steady cases")
    parser.add_argument("--runs", type=int, default=200, help="for each change")
    options = parser.parse_args()
    chance = random.Random(1)
    runs = range(options.steady)
    alarms = sum(cases_until_alert(Drift(), USUAL, STEADY_RUN_CASES, chance) < inf for _ in runs)
    print(f"False alarms: {alarms} in {options.steady:,} runs of {STEADY_RUN_CASES:,} cases")
    for rate, within, starts in CHANGES:
        for start in starts:
            delays = [delay(start, rate, within, chance) for _ in range(options.runs)]
            found = sum(cases < inf for cases in delays) / len(delays)
            print(
                f"From {USUAL:.0%} to {rate:.0%} after {start:,} cases: {found:.1%} within "
                f"{within:,}; median delay {median(delays):,.0f}"
            )


if __name__ == "__main__":
    main()
