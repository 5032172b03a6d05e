"""Simulated traffic, and the gate's own bound asked about it again and again."""

import random
from dataclasses import dataclass

from vetoline.quality.gate.audit import Audited
from vetoline.quality.gate.pass_bound import Stratum, bound_of, missed_per_caught
from vetoline.quality.statistics.confusion import Confusion
from vetoline.quality.statistics.sequences import clears

TARGET, ALPHA = 0.95, 0.05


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
    calibration_fails: int = 100


def opens_at(world, seed, conversations=20_000, poll_every=50):
    """After how many conversations the gate first opens, or None."""
    chance = random.Random(seed)
    stratum = Stratum(1.0)
    odds = _calibrated(world, chance) if world.correction == "calibration" else 0
    for number in range(1, conversations + 1):
        _converse(world, chance, stratum)
        if number % poll_every == 0 and _is_open(world, stratum, odds):
            return number
    return None


def _converse(world, chance, stratum):
    turns = world.turns if chance.random() < 0.5 else 1
    is_good = chance.random() < world.true_rate
    accepts = 0 if world.lenient_on_short and turns > 1 else world.false_accepts
    passes = turns * (chance.random() < (1 - world.false_rejects if is_good else accepts))
    stratum.add(passes, turns)
    if world.correction == "audit":
        drawn = sum(chance.random() < world.audit_rate for _ in range(passes))
        if drawn:
            stratum.audit.add(Audited(turns, drawn, drawn * is_good, drawn * (not is_good)))


def _calibrated(world, chance):
    accepted = sum(chance.random() < world.false_accepts for _ in range(world.calibration_fails))
    fails = {"pass": accepted, "fail": world.calibration_fails - accepted}
    return missed_per_caught([Confusion(human_fail=fails)], ALPHA / 2)


def _is_open(world, stratum, odds):
    # These two only save time: the bound cannot reach the target without them.
    if not clears(stratum.shares, (TARGET + odds) / (1 + odds), ALPHA):
        return False
    share_to_confirm = min(1, TARGET * stratum.cases / stratum.passes)
    if stratum.audit.drawn and not clears(stratum.audit.observations(), share_to_confirm, ALPHA):
        return False
    lower = bound_of(stratum, TARGET, ALPHA, world.correction, odds_missed=odds).lower
    return lower is not None and lower >= TARGET


_LENIENT = {"false_accepts": 0.4, "false_rejects": 0.005}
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
    "lenient judge, calibration": World(0.949, **_LENIENT, correction="calibration"),
}
# What the correction is for: a gate that believed this judge.
BELIEVED = World(0.94, **_LENIENT)
GOOD = {
    "exact graders, at 97%": World(0.97),
    "lenient judge, audited, at 98%": World(0.98, **_LENIENT, correction="audit"),
    "lenient judge, calibration, at 98%": World(0.98, **_LENIENT, correction="calibration"),
}
