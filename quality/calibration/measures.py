"""How often one grader, or the whole policy, is wrong, overall and by slice."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from ..statistics.agreement import Figure, auc, cohen_kappa, rank_correlations
from ..statistics.confusion import NO_FAILS, NO_PASSES, Confusion, Outcome
from ..statistics.intervals import Rate, clustered_rate, rate, with_interval_of
from .rows import GradedCase, without_copies

# A slice with more values, such as a user's id, is not one that rates can be given for.
SLICE_VALUES_MAX = 200


class Errors(Struct, frozen=True, kw_only=True):
    """False accepts among the cases that people failed, or false rejects among their passes."""

    rate: Rate
    # The share of those cases that the grader decided, and the rate if the rest were all wrong.
    coverage: float | None
    worst_case: float | None
    # Conversations with a decided case, and with a wrong one: a guarantee counts these.
    conversations: int
    conversations_wrong: int


class Measure(Struct, kw_only=True):
    # The cases that both people and the grader decided.
    n: int
    agreement: float | None
    kappa: float | None
    # Ids. They are null for a holdout, which is not shown case by case.
    false_accepts: list[str] | None
    false_rejects: list[str] | None
    false_accept: Errors
    false_reject: Errors
    # Of the labelled cases. For the policy, `abstained` is review and `errors` is incomplete.
    abstained: int
    invalid: int
    errors: int
    skipped: int
    ties: int
    unlabelled: int
    confusion: Confusion
    # For a grader that gives scores: auc, kendall_tau_b and spearman.
    ranks: dict[str, float | None] = {}
    # Why each figure that is null is so.
    undefined: dict[str, str] = {}
    # By slice name, then value.
    slices: dict[str, dict[str, "Measure"]] = {}


class Group:
    """Graded cases, grouped once so that each criterion need not go through them all."""

    def __init__(self, rows: Sequence[GradedCase]) -> None:
        self.rows = rows
        self.wrong = [row for row in rows if row.wrong]
        self.is_clustered = len({row.unit for row in rows}) < len(rows)
        # Rows with the same labels and readings share those objects.
        kinds = [(id(row.truths), id(row.readings)) for row in rows]
        examples = dict(zip(kinds, rows, strict=True))
        self.alike = [(examples[kind], count) for kind, count in Counter(kinds).items()]


Sliced = dict[str, dict[str, Group]]


def by_slice(rows: Sequence[GradedCase]) -> tuple[Sliced, list[str]]:
    """The rows of each slice, and the names of the slices that have too many values."""
    found: defaultdict[str, defaultdict[str, list[GradedCase]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for row in rows:
        for name, value in row.slices.items():
            found[name][value].append(row)
    sliced = {
        name: {value: Group(own) for value, own in sorted(values.items())}
        for name, values in sorted(found.items())
        if len(values) <= SLICE_VALUES_MAX
    }
    return sliced, sorted(found.keys() - sliced.keys())


def measure(
    criterion: str, group: Group, sliced: Sliced, *, ids: bool, scored: bool = False
) -> Measure:
    whole = _measure(criterion, group, ids)
    if scored:
        _add_ranks(whole, criterion, [row for row in group.rows if criterion in row.truths])
    for name, groups in sliced.items():
        for value, own in groups.items():
            if any(criterion in row.truths for row, _ in own.alike):
                whole.slices.setdefault(name, {})[value] = _measure(criterion, own, ids)
    return whole


def _measure(criterion: str, group: Group, ids: bool) -> Measure:
    cells: Counter[tuple[str, Outcome]] = Counter()
    ties = 0
    for row, count in group.alike:
        if (truth := row.truths.get(criterion)) and truth.label:
            cells[truth.label, row.readings[criterion].outcome] += count
        elif truth and truth.is_tie:
            ties += count
    sides: dict[str, dict[Outcome, int]] = {"pass": {}, "fail": {}}
    for (label, outcome), count in sorted(cells.items()):
        sides[label][outcome] = count
    confusion = Confusion(sides["pass"], sides["fail"])
    accepted, rejected = (
        [row for row in group.wrong if criterion in row.wrong and row.truth(criterion) == label]
        for label in ("fail", "pass")
    )
    false_accept = _errors(criterion, group, "fail", sides["fail"], accepted)
    false_reject = _errors(criterion, group, "pass", sides["pass"], rejected)
    n = confusion.decided
    kappa = cohen_kappa({cell: k for cell, k in cells.items() if cell[1] in sides})
    figures = {
        "agreement": Figure(confusion.agreeing / n) if n else kappa,
        "kappa": kappa,
        "false_accept": Figure(false_accept.rate.value, NO_FAILS),
        "false_reject": Figure(false_reject.rate.value, NO_PASSES),
    }
    return Measure(
        n=n,
        agreement=figures["agreement"].value,
        kappa=kappa.value,
        false_accepts=[row.id for row in accepted] if ids else None,
        false_rejects=[row.id for row in rejected] if ids else None,
        false_accept=false_accept,
        false_reject=false_reject,
        abstained=confusion.count("abstain"),
        invalid=confusion.count("invalid"),
        errors=confusion.count("error"),
        skipped=confusion.count("skipped"),
        ties=ties,
        unlabelled=len(group.rows) - confusion.labelled - ties,
        confusion=confusion,
        undefined=_reasons(figures),
    )


def _errors(
    criterion: str,
    group: Group,
    label: Outcome,
    side: dict[Outcome, int],
    wrong: Sequence[GradedCase],
) -> Errors:
    total, right = sum(side.values()), side.get(label, 0)
    why_empty = NO_FAILS if label == "fail" else NO_PASSES
    failures = Counter(row.unit for row in without_copies(wrong))
    conversations = len(wrong) + right
    found = rate(len(wrong), conversations, why_empty)
    if group.is_clustered:
        agreeing = (
            row
            for row in group.rows
            if row.readings[criterion].outcome == label and row.truth(criterion) == label
        )
        sizes = Counter(row.unit for row in without_copies([*wrong, *agreeing]))
        conversations = len(sizes)
        distinct = clustered_rate(
            [(failures.get(key, 0), n) for key, n in sizes.items()], why_empty
        )
        found = with_interval_of(distinct, found)
    return Errors(
        rate=found,
        coverage=found.n / total if total else None,
        worst_case=(total - right) / total if total else None,
        conversations=conversations,
        conversations_wrong=len(failures),
    )


def _add_ranks(whole: Measure, criterion: str, labelled: Sequence[GradedCase]) -> None:
    scored = [
        (row.truths[criterion], score)
        for row in labelled
        if (score := row.readings[criterion].score) is not None
    ]
    if not scored:
        return
    passing, failing = ([s for t, s in scored if t.label == label] for label in ("pass", "fail"))
    both = [(theirs, ours) for truth, ours in scored if (theirs := truth.score) is not None]
    tau, rho = rank_correlations([theirs for theirs, _ in both], [ours for _, ours in both])
    figures = {"auc": auc(passing, failing), "kendall_tau_b": tau, "spearman": rho}
    whole.ranks = {name: figure.value for name, figure in figures.items()}
    whole.undefined |= _reasons(figures)


def _reasons(figures: dict[str, Figure]) -> dict[str, str]:
    return {name: figure.why or "" for name, figure in figures.items() if figure.value is None}
