from collections import Counter

import pytest
from pytest import approx

from vetoline.quality.statistics.agreement import (
    auc,
    cohen_kappa,
    krippendorff_alpha,
    rank_correlations,
)
from vetoline.quality.statistics.intervals import (
    clustered_rate,
    lower_bound,
    mcnemar,
    rate,
    upper_bound,
)


def near(expected):
    return approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("k", "n", "wilson", "exact"),
    [
        (0, 10, (0, 0.2775), (0, 0.3085)),
        (4, 6, (0.3000, 0.9032), (0.2228, 0.9567)),
        (95, 100, (0.8882, 0.9785), (0.8872, 0.9836)),
        (100, 100, (0.9630, 1), (0.9638, 1)),
    ],
)
def test_intervals_match_their_reference_values(k, n, wilson, exact):
    assert (rate(k, n).lower, rate(k, n).upper) == near(wilson)
    assert (lower_bound(k, n, 0.025), upper_bound(k, n, 0.025)) == near(exact)


def test_a_rate_of_no_cases_is_undefined_and_says_why():
    empty = rate(0, 0, "nothing came")
    assert (empty.value, empty.lower, empty.upper, empty.why) == (None, 0, 1, "nothing came")
    assert (lower_bound(0, 0), upper_bound(0, 0)) == (0, 1)


def test_a_flawless_record_needs_59_cases_for_5_percent_and_299_for_1():
    assert upper_bound(0, 59) == near(0.0495)
    assert upper_bound(0, 58) == near(0.0503)
    assert upper_bound(0, 299) < 0.01 < upper_bound(0, 298)


def test_turns_of_one_conversation_widen_the_interval():
    found = clustered_rate([(5, 5), (4, 4), (0, 4), (3, 3), (1, 2), (6, 6), (1, 5), (1, 1)])
    assert (found.value, found.lower, found.upper) == near((0.7, 0.3030, 0.9261))
    assert found.why == "only 8 conversations"
    assert (rate(21, 30).lower, rate(21, 30).upper) == near((0.5212, 0.8334))
    alone = clustered_rate([(9, 10)])
    assert (alone.lower, alone.upper) == (0, 1)


@pytest.mark.parametrize(
    ("b", "c", "p"), [(2, 10, 0.0386), (0, 5, 0.0625), (0, 6, 0.0313), (3, 3, 1), (0, 0, 1)]
)
def test_mcnemar_is_exact(b, c, p):
    assert mcnemar(b, c) == mcnemar(c, b) == near(p)


def test_kappa_matches_its_reference_values():
    assert cohen_kappa(Counter(zip("PFPFFF", "PPPFPF", strict=True))).value == near(0.4)
    skewed = {("P", "P"): 94, ("P", "F"): 2, ("F", "P"): 3, ("F", "F"): 1}
    assert cohen_kappa(skewed).value == near(0.2604)


def test_kappa_is_undefined_for_one_shared_label_and_zero_for_one_constant_rater():
    assert cohen_kappa({("P", "P"): 5}).value is None
    assert cohen_kappa({}).why
    assert cohen_kappa({("P", "P"): 5, ("F", "P"): 2}).value == 0


def test_alpha_allows_gaps():
    assert krippendorff_alpha(list(zip("PFPFFF", "PPPFPF", strict=True))).value == near(0.3889)
    assert krippendorff_alpha(["11", "223", "333", "323", "222", "1"]).value == near(0.5667)
    assert krippendorff_alpha(["1", "2"]).value is None
    assert krippendorff_alpha(["11", "111"]).value is None


def test_rank_agreement_matches_its_reference_values():
    scores = [0.1, 0.4, 0.3, 0.3, 0.9, 0.8]
    tau, rho = rank_correlations([1, 2, 2, 3, 4, 5], scores)
    assert (tau.value, rho.value) == near((0.6429, 0.8088))
    assert auc(scores[3:], scores[:3]).value == near(0.8333)
    assert auc(scores, []).value is None
    assert rank_correlations([1, 1], [0.2, 0.4])[0].value is None
