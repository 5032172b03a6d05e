import copy
import random

import msgspec
import pytest

from vetoline.quality.statistics.drift import ALARM, BLOCK_CASES, Detector, Drift


def run(drift, rate, cases, chance):
    """How many cases it took for `change` to change, or None."""
    before = drift.change
    for number in range(1, cases + 1):
        drift.add(chance.random() < rate)
        if drift.change != before:
            return number
    return None


def learned(rate, cases, chance):
    drift = Drift()
    assert run(drift, rate, cases, chance) is None
    return drift


def test_the_evidence_matches_the_reference_values():
    detector = Detector.of_rise(0.01)
    evidence = [detector.add(bool(hit)) for hit in (0, 1, 1, 0, 1)]
    assert evidence == pytest.approx([0.9444, 12.5152, 110.8636, 102.4656, 956.3347], abs=1e-4)


def test_seven_straight_vetoes_reach_the_alarm():
    detector = Detector.of_rise(0.01)
    assert [detector.add(True) >= ALARM for _ in range(7)] == [False] * 6 + [True]


def test_steady_traffic_gives_under_one_false_alarm_in_a_million_cases():
    chance = random.Random(1)
    alarms = sum(run(Drift(), 0.01, 100_000, chance) is not None for _ in range(80))
    assert alarms < 8


@pytest.mark.parametrize("quiet_cases", [3000, 20_000])
def test_a_rise_from_1_to_10_percent_is_caught_in_200_cases_19_times_in_20(quiet_cases):
    chance = random.Random(2)
    baselines = [learned(0.01, quiet_cases, chance) for _ in range(1_000_000 // quiet_cases)]
    delays = [run(copy.deepcopy(one), 0.1, 200, chance) for one in baselines for _ in range(10)]
    assert sum(delay is not None for delay in delays) >= 0.95 * len(delays)


@pytest.mark.parametrize(
    ("before", "after", "change", "within"),
    [(0.01, 0, "fell", 2500), (0, 0.05, "rose", 300), (0.5, 0.9, "rose", 100), (1, 0, "fell", 20)],
)
def test_a_change_is_found_from_any_baseline_and_ends_when_undone(before, after, change, within):
    chance = random.Random(3)
    drift = learned(before, 5000, chance)
    assert run(drift, after, within, chance) and drift.change == change
    assert run(drift, after, 5000, chance) is None
    assert run(drift, before, 10_000, chance) and drift.change is None
    assert drift.baseline == pytest.approx(before, abs=0.02)


def test_it_says_nothing_while_it_warms_up():
    drift = learned(1, BLOCK_CASES - 1, random.Random(4))
    assert drift.baseline is None


@pytest.mark.parametrize(("quiet_cases", "found_min"), [(1000, 35), (5000, 54)])
def test_a_doubling_is_found_though_the_baseline_is_still_being_learned(quiet_cases, found_min):
    chance = random.Random(5)
    drifts = [Drift() for _ in range(60)]
    quiet = [drift for drift in drifts if run(drift, 0.01, quiet_cases, chance) is None]
    assert sum(run(drift, 0.02, 25_000, chance) is not None for drift in quiet) >= found_min


def test_a_doubling_is_not_learned_as_normal_and_ends_when_undone():
    drift, changes = Drift(), []
    for every, cases in ((100, 1000), (50, 25_000), (100, 10_000)):
        for number in range(cases):
            drift.add(number % every == 0)
        drift = msgspec.json.decode(msgspec.json.encode(drift), type=Drift)
        changes.append((drift.change, drift.baseline))
    assert changes == [(None, 0.01), ("rose", 0.01), (None, pytest.approx(0.01, abs=0.001))]
