"""Agreement between reviewers, and judges' stability, position bias and shared errors."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

from msgspec import Struct

from ..statistics.agreement import cohen_kappa, krippendorff_alpha
from ..statistics.intervals import Rate, mcnemar, rate
from .rows import GradedCase

_REVIEWERS_MAX = 20
_MEANS = {"better": "pass", "tie": "pass", "worse": "fail"}


class ReviewerPair(Struct, frozen=True):
    reviewers: tuple[str, str]
    agreement: Rate
    kappa: float | None
    why: str | None


class Reviewers(Struct, frozen=True):
    # Of the cases with two or more labels, those where all are the same.
    unanimous: Rate
    alpha: float | None
    why: str | None
    disagreed: list[str]
    # Among the twenty who labelled most.
    pairs: list[ReviewerPair]


class PositionBias(Struct, frozen=True, kw_only=True):
    # Of the cases with a winner in both orders, those with the same one.
    consistency: Rate
    first_twice: int
    second_twice: int
    first_slot_share: float | None
    p: float | None
    ties: int
    undecided: int
    # Agreement with people when the output came first, and when it came second.
    right_as_first: Rate
    right_as_second: Rate
    flipped: list[str]


class Stability(Struct, frozen=True):
    # Of the cases with no error in any round, those with one outcome throughout.
    stable: Rate
    erred: int
    unstable: list[str]


class SharedErrors(Struct, frozen=True):
    judges: tuple[str, str]
    # Cases that both decided and that have a label for each.
    n: int
    both_wrong: int
    expected_if_independent: float


def reviewers(criterion: str, rows: Sequence[GradedCase]) -> Reviewers | None:
    cases = [
        (row, votes)
        for row in rows
        if (truth := row.truths.get(criterion)) and len(truth.votes) > 1
        if len(votes := [vote for vote in truth.votes if vote.label]) > 1
    ]
    if not cases:
        return None
    names = Counter(vote.by for _, votes in cases for vote in votes if vote.by)
    busiest = dict(names.most_common(_REVIEWERS_MAX))
    tables: defaultdict[tuple[str, str], Counter[tuple[object, object]]] = defaultdict(Counter)
    for _, votes in cases:
        named = sorted((vote.by, vote.label) for vote in votes if vote.by in busiest)
        for (one, said), (other, also) in combinations(named, 2):
            tables[one, other][said, also] += 1
    disagreed = [row.id for row, votes in cases if len({vote.label for vote in votes}) > 1]
    pairs = [
        ReviewerPair(
            pair, rate(table["pass", "pass"] + table["fail", "fail"], table.total()), *kappa
        )
        for pair, table in sorted(tables.items())
        for kappa in [cohen_kappa(table)]
    ]
    alpha = krippendorff_alpha([vote.label for vote in votes] for _, votes in cases)
    return Reviewers(rate(len(cases) - len(disagreed), len(cases)), *alpha, disagreed, pairs)


def position_bias(judge: str, rows: Sequence[GradedCase]) -> PositionBias | None:
    """Zheng et al. (2023). "Better" as first and "worse" as second both choose the first slot."""
    asked = [(row, orders) for row in rows if (orders := row.readings[judge].orders)]
    if not asked:
        return None
    counts = Counter(orders for _, orders in asked)
    first, second = counts["better", "worse"], counts["worse", "better"]
    same = counts["better", "better"] + counts["worse", "worse"]
    n = same + first + second
    ties = sum(k for said, k in counts.items() if "tie" in said and {*said} <= {*_MEANS})

    def right(place: int) -> Rate:
        pairs = [(row.truth(judge), _MEANS.get(orders[place] or "")) for row, orders in asked]
        agreed = [truth == meant for truth, meant in pairs if truth and meant]
        return rate(sum(agreed), len(agreed), "no labelled case was decided in this order")

    return PositionBias(
        consistency=rate(same, n, "no case has a winner in both orders"),
        first_twice=first,
        second_twice=second,
        first_slot_share=(same + 2 * first) / (2 * n) if n else None,
        p=mcnemar(first, second) if n else None,
        ties=ties,
        undecided=len(asked) - n - ties,
        right_as_first=right(0),
        right_as_second=right(1),
        flipped=[row.id for row, orders in asked if {*orders} == {"better", "worse"}],
    )


def stability(
    criterion: str, rows: Sequence[GradedCase], repeats: Sequence[Mapping[str, GradedCase]]
) -> Stability:
    """`repeats` has each later round's rows, by case key."""
    unstable, erred = [], 0
    for row in rows:
        rounds = (row, *(again[row.case_key] for again in repeats))
        statuses = {one.readings[criterion].status for one in rounds}
        if "error" in statuses:
            erred += 1
        elif len(statuses) > 1:
            unstable.append(row.id)
    n = len(rows) - erred
    return Stability(rate(n - len(unstable), n, "every case erred in some round"), erred, unstable)


def shared_errors(judges: Sequence[str], rows: Sequence[GradedCase]) -> Iterator[SharedErrors]:
    for pair in combinations(judges, 2):
        wrong = Counter(
            (pair[0] in row.wrong, pair[1] in row.wrong)
            for row in rows
            if all(row.truth(judge) and row.readings[judge].is_decided for judge in pair)
        )
        if n := wrong.total():
            both = wrong[True, True]
            expected = (both + wrong[True, False]) * (both + wrong[False, True]) / n
            yield SharedErrors(pair, n, both, expected)
