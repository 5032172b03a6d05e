"""Two versions with known pass rates, compared again and again as their cases come in."""

from collections import Counter
from itertools import product

import numpy as np

from vetoline.analytics.profiles import Profile
from vetoline.quality.compare.versions.rates import ComparedTurn, PassRates

OUTCOMES = list(product([Profile("pass"), Profile("fail")], repeat=2))


def looks(seed, rates, cases, *, paired, polled, times=1):
    """`rates` has each slice's old and new rate. Each look adds so many `cases` to each side."""
    random, counts = np.random.default_rng(seed), Counter()
    for _ in range(times):
        for number, (was, now) in enumerate(rates):
            slices = (("language", str(number)),)
            # Paired results are alike, as on real inputs: half of the time one draw settles both.
            apart = np.outer([was, 1 - was], [now, 1 - now]).flatten()
            together = np.array([min(was, now), max(was - now, 0), max(now - was, 0), 0])
            together[3] = 1 - together.sum()
            chances = (apart + together) / 2 if paired else apart
            drawn = random.multinomial(cases // len(rates), chances).tolist()
            for (old, new), count in zip(OUTCOMES, drawn, strict=True):
                for sides in [(old, new)] if paired else [(old, None), (None, new)]:
                    counts[(ComparedTurn(*sides, slices),)] += count
        yield PassRates((+counts).items(), paired=paired, polled=polled)


def false_alarms(runs, rates, cases, **design):
    """The shares of runs in which any look gave a winner, and a worse slice."""
    winners = worse = 0
    for seed in range(runs):
        every = list(looks(seed, rates, cases, **design))
        winners += any(look.overall().verdict != "undecided" for look in every)
        worse += any(look.slices()[0].verdict == "worse" for look in every)
    return winners / runs, worse / runs


def planted_found(runs, polled):
    """The share of runs in which 1,800 pairs show a gain of 8 points and a sixth's loss of 25."""
    found = 0
    for seed in range(runs):
        rates = [(0.75, 0.5), *[(0.75, 0.896)] * 5]
        (look,) = looks(seed, rates, 1800, paired=True, polled=polled)
        worse = [one.name for one in look.slices() if one.verdict == "worse"]
        found += look.overall().verdict == "better" and worse == ["language=0"]
    return found / runs
