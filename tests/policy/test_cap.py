import pytest

from vetoline.policy.cap import WINDOW_S, Allowance, Spend
from vetoline.policy.file import Sampling

CALL = Spend(1, 0.1)


def calls_allowed(allowance, now=0):
    calls = 0
    while allowance.refusal(CALL, now) is None:
        allowance.charge(CALL, now)
        calls += 1
    return calls


@pytest.mark.parametrize("cap", [0, 3, 8, 101])
def test_the_partitions_shares_of_calls_add_up_to_the_cap(cap):
    sampling = Sampling(max_judge_calls_per_hour=cap)
    shares = [calls_allowed(Allowance(sampling, number, 8)) for number in range(8)]
    assert sum(shares) == cap and max(shares) - min(shares) <= 1


def test_a_cost_cap_can_be_spent_to_the_cent():
    assert calls_allowed(Allowance(Sampling(max_judge_cost_per_hour=0.3))) == 3
    assert calls_allowed(Allowance(Sampling(max_judge_cost_per_hour=0.6), 1, 2)) == 3


def test_the_hour_slides():
    allowance = Allowance(Sampling(max_judge_calls_per_hour=5))
    allowance.charge(Spend(2, 0), 0)
    moments = (1800, WINDOW_S, WINDOW_S + 1, WINDOW_S + 1801)
    assert [calls_allowed(allowance, now) for now in moments] == [3, 0, 2, 3]


def test_calls_in_flight_count_and_their_estimated_cost_only_delays():
    by_calls = Allowance(Sampling(max_judge_calls_per_hour=1))
    by_cost = Allowance(Sampling(max_judge_cost_per_hour=0.15))
    for allowance in (by_calls, by_cost):
        allowance.reserve(CALL)
    assert "maxJudgeCallsPerHour" in by_calls.refusal(CALL, 0)
    assert by_cost.refusal(CALL, 0) is None and by_cost.must_wait(CALL)
    by_cost.release(CALL)
    assert not by_cost.must_wait(CALL)


def test_a_cost_that_is_not_known_is_never_taken_for_zero():
    allowance = Allowance(Sampling(max_judge_cost_per_hour=0.5))
    assert "price is not known" in allowance.refusal(Spend(1, None), 0)
    allowance.charge(Spend(3, None), 0)
    assert calls_allowed(allowance) == 2
