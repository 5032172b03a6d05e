"""The gate's bounds against reference values, and in simulation."""

from collections import Counter
from math import exp, inf
from statistics import median

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.polling import BAD, BELIEVED, GOOD, JUDGED, labels_to_open, opens_at
from vetoline.policy.file import Sampling
from vetoline.quality.gate.audit import Audited, Compared, Confirmations, error_rate
from vetoline.quality.gate.pass_bound import (
    Stratum,
    bound_of,
    hidden_by_sampling,
    missed_per_caught,
)
from vetoline.quality.statistics.confusion import Confusion
from vetoline.quality.statistics.sequences import (
    WeightedValue,
    log_wealth,
    lower_sequence,
    more_needed,
)

CONFIRMED, REFUTED, WAITING = Audited(1, 1, 1, 0), Audited(1, 1, 0, 1), Audited(1, 1, 0, 0)


def near(value):
    return pytest.approx(value, abs=1e-4)


def binary(k, n):
    return {WeightedValue(1): k, WeightedValue(0): n - k}


def confirmations(audits):
    found = Confirmations()
    for one in audits:
        found.add(one)
    return found


def stratum(k, n, audits=()):
    found = Stratum(1.0, confirmations(audits))
    found.passes.add(1, 1, k)
    found.passes.add(0, 1, n - k)
    return found


@pytest.mark.parametrize(
    ("k", "n", "wealth", "bound"),
    [(95, 100, 0.4323, 0.8656), (100, 100, 33.1709, 0.9560), (970, 1000, 35.7722, 0.9515)],
)
def test_the_sequence_has_its_reference_values(k, n, wealth, bound):
    assert exp(log_wealth(binary(k, n), 0.95)) == near(wealth)
    assert lower_sequence(binary(k, n), 0.05) == near(bound)


def test_a_share_is_an_observation_too():
    shares = Counter(map(WeightedValue, [1, 0.5, 1, 0.75]))
    assert exp(log_wealth(shares, 0.5)) == near(3.0411)


def test_no_data_or_no_pass_gives_a_bound_of_zero():
    assert lower_sequence({}, 0.05) == lower_sequence(binary(0, 500), 0.05) == 0


def test_an_unbroken_run_opens_at_88_and_none_proves_perfection():
    assert more_needed({}, 0.95, 0.05) == 88
    assert more_needed(binary(80, 80), 0.95, 0.05) == 8
    assert more_needed(binary(88, 88), 0.95, 0.05) == 0
    assert more_needed({}, 1, 0.05) is None


@given(st.integers(0, 300), st.integers(1, 50))
def test_counting_a_pending_case_as_failed_never_raises_the_bound(passes, pending):
    total = passes + pending
    assert lower_sequence(binary(passes, total), 0.05) <= lower_sequence(
        binary(passes + 1, total), 0.05
    )


@pytest.mark.parametrize(
    ("k", "n", "wealth"), [(43, 43, 20.847), (88, 90, 29.057), (87, 90, 8.812)]
)
def test_the_audits_bound_rests_on_its_labels_whatever_the_judge_passed(k, n, wealth):
    found = stratum(4000, 5000, [CONFIRMED] * k + [REFUTED] * (n - k))
    assert exp(log_wealth(found.audit.observations(), 0.9)) == pytest.approx(wealth, abs=1e-3)
    assert (bound_of(found, 0.9, 0.05, "audit").lower >= 0.9) == (wealth >= 20)


def test_a_pending_case_counts_against_the_audits_bound():
    found = stratum(500, 1000, [CONFIRMED] * 500)
    found.barred = found.pending = 500
    assert bound_of(found, 0.9, 0.05, "audit").lower < 0.5


@pytest.mark.parametrize("drawn", [0, 50, 400])
def test_just_the_labels_that_it_asks_for_are_enough(drawn):
    def bound(labels):
        audits = [CONFIRMED] * labels + [WAITING] * (drawn - labels)
        return bound_of(stratum(990, 1000, audits), 0.95, 0.05, "audit")

    needed = bound(0).labels_needed
    assert bound(0).lower is None
    assert bound(needed - 1).lower < 0.95 <= bound(needed).lower


def test_an_audit_counts_as_refuted_until_it_is_answered():
    found = confirmations([CONFIRMED] * 50 + [REFUTED] + [WAITING] * 9)
    assert found.observations() == binary(50, 60)


def test_a_label_on_one_turn_in_ten_weighs_a_tenth():
    found = confirmations([Audited(turns=10, drawn=1, confirmed=1, refuted=0)])
    assert found.observations() == {WeightedValue(1, 0.1): 1}


def test_one_long_failing_conversation_is_not_hidden_by_short_ones():
    found = stratum(1000, 1000)
    found.passes.add(0, 1000)
    assert bound_of(found, 0.95, 0.05).lower == 0.5


def test_a_calibration_takes_off_what_its_worst_false_accept_rate_could_hide():
    # With none of 59 accepted, the one-sided 95% bound on that rate is 0.0495.
    odds = missed_per_caught([Confusion(human_fail={"fail": 59, "error": 900})], 0.05)
    bound = bound_of(stratum(9900, 10_000), 0.95, 0.05, "calibration", odds_missed=odds)
    assert bound.lower == near((0.9864 - 0.0495) / (1 - 0.0495))
    assert missed_per_caught([Confusion(human_fail={"pass": 40})], 0.05) == inf


def test_a_stratum_with_no_sample_may_hide_outputs_unless_it_is_not_selected():
    sampling = Sampling(rate=0.01, by_slice={"language": {"fi": 1, "de": 0}})

    def hidden(values, seen):
        return hidden_by_sampling(
            [sampling], {"language": values} if values else {}, seen, 5000, 0.05
        )

    assert hidden([], [1, 0.01]) == 5000
    assert hidden(["fi", "en"], [1]) == pytest.approx(298, abs=1)
    assert hidden(["fi", "en"], [1, 0.01]) == hidden(["fi"], [1]) == 0


def test_the_audits_error_rate_is_weighted():
    # 100 labels each of 9,000 passes and 800 fails; people fail 2 and 90 of them.
    compared = [Compared("fail", "pass", f"p{n}", 1 / 90) for n in range(2)]
    compared += [Compared("fail", "fail", f"f{n}", 1 / 8) for n in range(90)]
    rate = error_rate(compared, "fail")
    assert (rate.k, rate.n, rate.value) == (2, 92, near(0.2))
    # It rests on two labels, and the interval must show that.
    assert rate.lower < 0.07 and rate.upper > 0.45
    assert error_rate(compared, "pass").value is None


def share_opened(world, runs, conversations):
    return sum(bool(opens_at(world, seed, conversations)) for seed in range(runs)) / runs


@pytest.mark.parametrize("name", BAD)
def test_polled_again_and_again_it_opens_wrongly_at_most_one_time_in_twenty(name):
    assert share_opened(BAD[name], 200, 2000) <= 0.05


@pytest.mark.parametrize("name", BELIEVED)
def test_the_same_lenient_judge_would_open_an_uncorrected_gate(name):
    assert share_opened(BELIEVED[name], 20, 20_000) > 0.9


@pytest.mark.parametrize("name", GOOD)
def test_a_good_candidate_opens_it(name):
    assert share_opened(GOOD[name], 10, 20_000) == 1


@pytest.mark.parametrize("name", JUDGED)
def test_good_traffic_needs_few_labels_however_strict_the_judge(name):
    assert median(labels_to_open(JUDGED[name], seed) or inf for seed in range(41)) <= 120
