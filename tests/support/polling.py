"""Simulated traffic, and the gate's own bound asked about it again and again."""

import random
from dataclasses import dataclass

from vetoline.quality.gate.audit import Audited
from vetoline.quality.gate.pass_bound import Stratum, bound_of, missed_per_caught
from vetoline.quality.statistics.confusion import Confusion
from vetoline.quality.statistics.sequences import clears

ALPHA = 0.05


@dataclass(frozen=True)
class World:
    """`true_rate` is the mean share of good turns in a conversation."""

    true_rate: float
    false_accepts: float = 0
    false_rejects: float = 0
    correction: str = "none"
    audit_rate: float = 0.2
    # Half of the conversations have so many turns, and are all good or all bad.
    turns: int = 1
    # The judge accepts bad turns only in short conversations, which the audit seldom draws.
    lenient_on_short: bool = False
    # Each output comes so many times, under new ids.
    copies: int = 1
    calibration_fails: int = 100
    # The share of those that checks stop, though none of the traffic's bad outputs are like them.
    diluted: float = 0
    # What the gate must not do: credit the judge with the cases that the checks stopped.
    credits_checks: bool = False
    target: float = 0.95


def opens_at(world, seed, conversations=20_000, poll_every=50):
    """After how many conversations, copies included, the gate first opens; or None."""
    chance = random.Random(seed)
    stratum = Stratum(1.0, without_copies=Stratum(1.0) if world.copies > 1 else None)
    odds = _calibrated(world, chance) if world.correction == "calibration" else 0
    for number in range(world.copies, conversations + 1, world.copies):
        _converse(world, chance, stratum)
        if number % poll_every == 0 and _is_open(world, stratum, odds):
            return number
    return None


def labels_to_open(world, seed, labels_max=2000, poll_every=10):
    """After how many audit labels the gate first opens, or None."""
    chance, stratum = random.Random(seed), Stratum(1.0)
    for labels in range(poll_every, labels_max + 1, poll_every):
        while stratum.audit.drawn < labels:
            _converse(world, chance, stratum)
        if _is_open(world, stratum, 0):
            return labels
    return None


def _converse(world, chance, stratum):
    turns = world.turns if chance.random() < 0.5 else 1
    is_good = chance.random() < world.true_rate
    accepts = 0 if world.lenient_on_short and turns > 1 else world.false_accepts
    passes = turns * (chance.random() < (1 - world.false_rejects if is_good else accepts))
    is_audited = world.correction == "audit"
    drawn = sum(chance.random() < world.audit_rate for _ in range(turns * is_audited))
    for own, times in ((stratum, world.copies), (stratum.without_copies, 1)):
        if own:
            own.passes.add(passes, turns, times)
        if own and drawn:
            own.audit.add(Audited(turns, drawn, drawn * is_good, drawn * (not is_good)), times)


def _calibrated(world, chance):
    reaching = round(world.calibration_fails * (1 - world.diluted))
    accepted = sum(chance.random() < world.false_accepts for _ in range(reaching))
    counted = world.calibration_fails if world.credits_checks else reaching
    fails = {"pass": accepted, "fail": counted - accepted}
    return missed_per_caught([Confusion(human_fail=fails)], ALPHA / 2)


def _is_open(world, stratum, odds):
    distinct, target = stratum.distinct, world.target
    is_audited = world.correction == "audit"
    observed = distinct.audit.observations() if is_audited else distinct.passes.observations
    # This only saves time: the bound cannot reach the target without it.
    if not clears(observed, (target + odds) / (1 + odds), ALPHA):
        return False
    lower = bound_of(stratum, target, ALPHA, world.correction, odds_missed=odds).lower
    return lower is not None and lower >= target


_LENIENT = {"false_accepts": 0.4, "false_rejects": 0.005}
_DILUTED = {"correction": "calibration", "calibration_fails": 400, "diluted": 0.9}
# In each of these the true rate is at most the target, so opening is wrong.
BAD = {
    "exact graders, at the target": World(0.95),
    "exact graders, just under it": World(0.949),
    "conversations of 10 turns": World(0.949, turns=10),
    "lenient judge, audited": World(0.949, **_LENIENT, correction="audit"),
    "judge that passes all, audited": World(0.95, 1, correction="audit"),
    "lenient on short conversations": World(
        0.9, 1, correction="audit", turns=10, lenient_on_short=True
    ),
    "strict judge, audited": World(0.9, 0.2, 0.08, correction="audit", target=0.9),
    "each output 50 times": World(0.949, copies=50),
    "each output 10 times, audited": World(0.949, **_LENIENT, correction="audit", copies=10),
    "lenient judge, calibration": World(0.949, **_LENIENT, correction="calibration"),
    "lenient judge, diluted calibration": World(0.94, **_LENIENT, **_DILUTED),
}
# What the corrections are for: gates that believed this judge, or all of its calibration.
BELIEVED = {
    "lenient judge, were it not corrected": World(0.94, **_LENIENT),
    "diluted calibration, were all of it counted": World(
        0.94, **_LENIENT, **_DILUTED, credits_checks=True
    ),
}
GOOD = {
    "exact graders, at 97%": World(0.97),
    "lenient judge, audited, at 98%": World(0.98, **_LENIENT, correction="audit"),
    "lenient judge, calibration, at 98%": World(0.98, **_LENIENT, correction="calibration"),
}
# Traffic that is 97% good, against a target of 90%.
JUDGED = {
    f"false accepts {accepts:.0%}, false rejects {rejects:.0%}": World(
        0.97, accepts, rejects, "audit", target=0.9
    )
    for accepts, rejects in [(0.1, 0.02), (0.2, 0.05), (0.2, 0.08)]
}
