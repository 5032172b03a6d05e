import pytest
from scipy.stats import fisher_exact

from support.simulated_versions import false_alarms, planted_found
from vetoline.quality.statistics.differences import (
    CaseCluster,
    EffectiveRate,
    PairedDifference,
    UnpairedDifference,
    critical_z,
    interval_of,
)


def pairs(lost, gained, n, turns=1):
    counts = {-turns: lost, turns: gained, 0: n - lost - gained}
    return PairedDifference({CaseCluster(score, turns, turns): k for score, k in counts.items()})


def test_the_intervals_and_tests_have_their_reference_values():
    assert interval_of(pairs(2, 12, 100), 0.05, False) == pytest.approx((0.0261, 0.17), abs=1e-4)
    assert pairs(2, 10, 100).p == pytest.approx(0.0386, abs=1e-4)
    unpaired = UnpairedDifference(EffectiveRate(0.8, 100), EffectiveRate(0.9, 100))
    assert unpaired.limits(1.959964) == pytest.approx((0.0001, 0.1995), abs=1e-4)
    assert unpaired.p == pytest.approx(fisher_exact([[80, 20], [90, 10]]).pvalue)
    polled = [critical_z(0.05, n, True) for n in (100, 1000)]
    assert polled == pytest.approx([3.6564, 3.0378], abs=1e-4)


def test_a_few_changes_give_no_winner():
    assert interval_of(pairs(0, 5, 100), 0.05, False)[0] == 0
    assert interval_of(pairs(0, 6, 100), 0.05, False)[0] > 0
    assert interval_of(pairs(0, 5, 100, turns=20), 0.05, False)[0] == 0
    one_in_ten = UnpairedDifference(EffectiveRate(0.99, 10_000), EffectiveRate(0.9, 10))
    assert interval_of(one_in_ten, 0.05, False)[1] == 0


def test_turns_that_are_alike_weigh_as_their_conversations():
    conversations = {CaseCluster(10, 10, 10): 80, CaseCluster(0, 10, 10): 20}
    assert EffectiveRate.of(conversations) == pytest.approx((0.8, 100))


@pytest.mark.parametrize("paired", [True, False])
@pytest.mark.parametrize(("runs", "times"), [(300, 1), (40, 15)])
def test_equal_versions_seldom_get_a_winner_or_a_worse_slice(paired, runs, times):
    design = {"paired": paired, "polled": times > 1, "times": times}
    assert max(false_alarms(runs, [(0.8, 0.8)] * 6, 180, **design)) <= 0.05


@pytest.mark.parametrize("polled", [True, False])
def test_a_gain_overall_and_a_loss_in_one_slice_are_both_found(polled):
    assert planted_found(40, polled) >= 0.95
