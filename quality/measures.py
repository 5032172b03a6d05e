"""How often one grader, or the whole policy, is wrong, overall and by slice."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec import Struct

from .agreement import Figure, auc, rank_correlations
from .confusion import NO_FAILS, NO_PASSES, Confusion, Outcome
from .intervals import Rate, clustered_rate
from .rows import Row

# A slice with more values, such as a user's id, is not one that rates can be given for.
SLICE_VALUES_MAX = 200


class Errors(Struct, frozen=True, kw_only=True):
    """On the cases that people failed, or on those that they passed."""

    rate: Rate
    # The share of them that it decided, and the rate if every other one were wrong.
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


Sliced = dict[str, dict[str, list[Row]]]


def by_slice(rows: Sequence[Row]) -> tuple[Sliced, list[str]]:
    """The rows of each slice, and the names of the slices that have too many values."""
    groups: defaultdict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        for pair in row.slices.items():
            groups[pair].append(row)
    sliced: Sliced = {}
    for name, value in sorted(groups):
        sliced.setdefault(name, {})[value] = groups[name, value]
    too_fine = [name for name, values in sliced.items() if len(values) > SLICE_VALUES_MAX]
    return {name: values for name, values in sliced.items() if name not in too_fine}, too_fine


def measure(
    criterion: str, rows: Sequence[Row], sliced: Sliced, *, ids: bool, scored: bool = False
) -> Measure:
    labelled = [row for row in rows if criterion in row.truths]
    whole = _measure(criterion, labelled, len(rows), ids)
    if scored:
        _add_ranks(whole, criterion, labelled)
    for name, groups in sliced.items() if labelled else ():
        for value, group in groups.items():
            if own := [row for row in group if criterion in row.truths]:
                whole.slices.setdefault(name, {})[value] = _measure(criterion, own, len(group), ids)
    return whole


def _measure(criterion: str, labelled: Sequence[Row], cases: int, ids: bool) -> Measure:
    cells: defaultdict[tuple[str | None, Outcome], list[Row]] = defaultdict(list)
    for row in labelled:
        cells[row.truths[criterion].label, row.readings[criterion].outcome].append(row)
    confusion = Confusion.of({(t, o): len(own) for (t, o), own in cells.items() if t})
    ties = sum(row.truths[criterion].is_tie for key in cells if not key[0] for row in cells[key])
    accepted, rejected = cells["fail", "pass"], cells["pass", "fail"]
    false_accept = _errors(accepted, cells["fail", "fail"], confusion.human_fail, NO_FAILS)
    false_reject = _errors(rejected, cells["pass", "pass"], confusion.human_pass, NO_PASSES)
    n, kappa = confusion.decided, confusion.kappa()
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
        unlabelled=cases - confusion.labelled - ties,
        confusion=confusion,
        undefined=_reasons(figures),
    )


def _errors(
    wrong: Sequence[Row], right: Sequence[Row], side: dict[Outcome, int], why_empty: str
) -> Errors:
    failures = Counter(row.conversation_id or row.case_key for row in wrong)
    sizes = failures + Counter(row.conversation_id or row.case_key for row in right)
    total = sum(side.values())
    return Errors(
        rate=clustered_rate([(failures.get(k, 0), n) for k, n in sizes.items()], why_empty),
        coverage=(len(wrong) + len(right)) / total if total else None,
        worst_case=(total - len(right)) / total if total else None,
        conversations=len(sizes),
        conversations_wrong=len(failures),
    )


def _add_ranks(whole: Measure, criterion: str, labelled: Sequence[Row]) -> None:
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
