import pytest
from pytest import approx

from vetoline.graders.human_labels import Truth, Vote
from vetoline.quality.calibration.measures import SLICE_VALUES_MAX, Group, by_slice, measure
from vetoline.quality.calibration.rows import GradedCase, Marks, Observed
from vetoline.quality.calibration.tuning import data_digest, fit_cell, propose_threshold, split


def row(name, label="fail", outcome="fail", score=None, **fields):
    usual = {"conversation_id": None, "slices": {}, "marks": Marks(), "said": {}, "reasons": []}
    return GradedCase(
        id=name,
        case_key=name,
        content=name,
        truths={"g": Truth.of([Vote(label)])},
        readings={"g": Observed(outcome, outcome, score)},
        wrong=("g",) if {label, outcome} == {"pass", "fail"} else (),
        disposition=outcome,
        vetoed=False,
        empty_output=False,
        flaws=[],
        **usual | fields,
    )


@pytest.mark.parametrize(
    ("k", "n", "disposition", "bounds"),
    [
        (8, 400, "pass", {"upper": 0.0449}),
        (0, 60, "review", {"upper": 0.0811}),
        (0, 12, "review", {}),
        (45, 50, "fail", {"lower": 0.7472}),
        (30, 80, "review", {"lower": 0.2440, "upper": 0.5204}),
        (0, 98, "review", {}),
        (0, 99, "pass", {}),
    ],
)
def test_a_cell_matches_its_reference_values(k, n, disposition, bounds):
    cell = fit_cell({}, k, n, 8, 0.05)
    assert cell.disposition == disposition
    assert {name: getattr(cell, name) for name in bounds} == approx(bounds, abs=1e-4)


@pytest.mark.parametrize(("n", "k", "bound"), [(200, 4, 0.0452), (100, 1, 0.0466), (59, 0, 0.0495)])
def test_a_threshold_lets_through_as_many_as_its_bound_allows(n, k, bound):
    rows = [*(row(f"c{i}", score=i) for i in range(n)), row("good", "pass", score=n)]
    found = propose_threshold("g", rows, [], 0.05)
    assert (found.pass_threshold, found.false_accept_bound) == approx((n - k, bound), abs=1e-4)


def test_58_failures_or_a_tie_at_the_top_give_no_threshold():
    few = propose_threshold("g", [row(f"c{i}", score=i) for i in range(58)], [], 0.05)
    assert few.pass_threshold is None and "of 59 needed" in few.why
    tied = propose_threshold("g", [row(f"c{i}", score=1) for i in range(100)], [], 0.05)
    assert tied.pass_threshold is None


def test_a_conversation_or_a_pair_is_never_split():
    rows = [row(f"turn{n}", conversation_id=f"talk{n % 20}") for n in range(100)]
    rows += [row(f"twin{n}", marks=Marks(restyle_of=f"turn{n}")) for n in range(100)]
    tuning, holdout = ({int(r.id[4:]) % 20 for r in part} for part in split(rows, 0.5))
    assert tuning and holdout and not tuning & holdout


def test_the_data_digest_follows_labels_and_not_order():
    rows = [row("a"), row("b")]
    assert data_digest(rows) == data_digest(rows[::-1]) != data_digest([row("a"), row("b", "pass")])


def test_errors_are_counted_by_conversation():
    talks = [(5, 5), (4, 4), (0, 4), (3, 3), (1, 2), (6, 6), (1, 5), (1, 1)]
    rows = [
        row(f"{talk}-{turn}", outcome="pass" if turn < k else "fail", conversation_id=f"t{talk}")
        for talk, (k, n) in enumerate(talks)
        for turn in range(n)
    ]
    found = measure("g", Group(rows), {}, ids=True).false_accept
    assert (found.rate.lower, found.rate.upper) == approx((0.3030, 0.9261), abs=1e-4)
    assert (found.conversations_wrong, found.conversations) == (7, 8)


def test_undecided_cases_are_in_neither_side_of_a_false_accept_rate():
    outcomes = ["pass"] * 3 + ["fail"] * 37 + ["abstain"] * 6 + ["error"] * 3 + ["invalid"]
    rows = [row(f"c{n}", outcome=outcome) for n, outcome in enumerate(outcomes)]
    found = measure("g", Group(rows), {}, ids=True)
    rate = found.false_accept.rate
    assert (rate.value, rate.lower, rate.upper) == approx((0.075, 0.0258, 0.1986), abs=1e-4)
    assert found.false_reject.rate.value is None


def test_a_slice_with_a_value_for_every_case_is_left_out():
    rows = [row(f"c{n}", slices={"user": f"u{n}", "all": "x"}) for n in range(SLICE_VALUES_MAX + 1)]
    sliced, left_out = by_slice(rows)
    assert (list(sliced), left_out) == (["all"], ["user"])
