"""The real roles under seeded duplicates, reordering, crashes and clock jumps, for many seeds."""

import argparse
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.simulation import simulate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    events, cases, failing = Counter(), 0, 0
    for seed in range(options.first, options.first + options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            happened, history, violations = simulate(seed, Path(folder))
        events, cases = events + happened, cases + len(history.decisions)
        if violations:
            failing += 1
            print(f"Seed {seed}: {violations[:5]}")
    print(", ".join(f"{name} {count:,}" for name, count in events.most_common()))
    print(f"{options.seeds:,} seeds, {cases:,} cases, {failing} seeds with a violation")
    sys.exit(failing > 0)


if __name__ == "__main__":
    main()
