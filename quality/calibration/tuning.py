"""Splits off a holdout, and learns thresholds and the aggregate table from the rest alone."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import prod

from msgspec import Struct
from msgspec.structs import replace

from ...policy.contract import Contract
from ...policy.file import Cell, Table
from ...schemas.jsontext import digest, digest_bytes
from ...schemas.labels import DISPOSITION
from ..statistics.confusion import NO_FAILS, NO_PASSES
from ..statistics.intervals import Rate, lower_bound, rate, upper_bound
from .rows import GradedCase, decided_again, without_copies

_ALPHA = 0.05
_CELL_CASES_MIN = 30
_TABLE_CLAUSE = "aggregate.table"


class Threshold(Struct, frozen=True):
    """The lowest score to pass, and how it does on the holdout; or why there is none."""

    pass_threshold: float | None
    why: str | None = None
    false_accept_bound: float | None = None
    holdout_false_accept: Rate | None = None
    holdout_false_reject: Rate | None = None


def split(rows: Sequence[GradedCase], share: float) -> tuple[list[GradedCase], list[GradedCase]]:
    """The tuning part and the holdout, by a salted hash of the conversation or the content.

    So new cases move no other, and a conversation, a pair or a set of copies stays together.
    """
    by_id = {row.id: row for row in rows}
    paired: dict[str, str] = {}
    for row in rows:
        root, met = row, set()
        while (base := root.marks.counterfactual_of or root.marks.restyle_of) in by_id:
            if base in met:
                root = by_id[min(met)]
                break
            met.add(base)
            root = by_id[base or ""]
        if root is not row:
            paired[row.content] = root.unit
    parts: tuple[list[GradedCase], list[GradedCase]] = [], []
    for row in rows:
        hashed = digest_bytes(f"holdout:{paired.get(row.content, row.unit)}".encode())
        parts[int(hashed[:12], 16) < share * 16**12].append(row)
    return parts


def data_digest(rows: Sequence[GradedCase]) -> str:
    """A digest of the cases, their slices and their labels, whatever their order, ids or format."""
    shared = {id(row.truths): row.truths for row in rows}
    verdicts = {key: digest({n: t.label for n, t in one.items()}) for key, one in shared.items()}
    return digest(sorted(digest([r.content, r.slices, verdicts[id(r.truths)]]) for r in rows))


def propose_threshold(
    grader: str, tuning: Sequence[GradedCase], holdout: Sequence[GradedCase], tolerance: float
) -> Threshold:
    """Tong, Feng & Li (2018): with 95% confidence, false accepts are within `tolerance`."""
    failing = [row for row in tuning if row.truth(grader) == "fail"]
    scored = _one_a_conversation(r for r in failing if r.readings[grader].score is not None)
    scores = sorted((score for _, score in _scores(grader, scored)), reverse=True)
    n = len(scores)
    allowed = bisect_right(range(n), tolerance, key=lambda k: upper_bound(k, n, _ALPHA)) - 1
    if allowed < 0:
        needed = 1 + bisect_right(range(1, 10**9), -tolerance, key=lambda m: -upper_bound(0, m))
        return Threshold(None, f"the tuning part has {n} cases labelled fail, of {needed:,} needed")
    above = [score for _, score in _scores(grader, tuning) if score > scores[allowed]]
    if not above:
        return Threshold(None, "too many cases labelled fail have the highest score")
    lowest, held = min(above), list(_scores(grader, without_copies(holdout)))
    accepted = [score >= lowest for truth, score in held if truth == "fail"]
    rejected = [score < lowest for truth, score in held if truth == "pass"]
    accepts = rate(sum(accepted), len(accepted), NO_FAILS)
    rejects = rate(sum(rejected), len(rejected), NO_PASSES)
    return Threshold(lowest, None, upper_bound(allowed, n, _ALPHA), accepts, rejects)


def with_table(contract: Contract, table: Table) -> Contract:
    assert contract.file.aggregate
    aggregate = replace(contract.file.aggregate, table=table)
    return Contract(contract.graders, replace(contract.file, aggregate=aggregate))


def fit_table(contract: Contract, tuning: Sequence[GradedCase], tolerance: float) -> Table:
    """With 95% confidence, every cell that passes has at most `tolerance` of bad cases."""
    assert contract.file.aggregate
    criteria = contract.file.aggregate.criteria
    graders = [grader for grader in contract.graders if grader.name in criteria]
    possible = prod(len(g.labels) + (g.settings.applies is not None) for g in graders)
    # Under an empty table, the cases that no earlier row decides have the table as first reason.
    empty = with_table(contract, Table([]))
    reaching = [
        row
        for row in tuning
        if row.truth(DISPOSITION) and decided_again(row, empty).reasons[0].clause == _TABLE_CLAUSE
    ]
    cases: Counter[tuple[str, ...]] = Counter()
    failures: Counter[tuple[str, ...]] = Counter()
    for row in _one_a_conversation(reaching):
        labels = tuple(row.readings[name].label or "" for name in criteria)
        cases[labels] += 1
        failures[labels] += row.truth(DISPOSITION) == "fail"
    cells = [
        fit_cell(dict(zip(criteria, labels, strict=True)), failures[labels], n, possible, tolerance)
        for labels, n in sorted(cases.items())
    ]
    versions = {grader.name: grader.version for grader in graders}
    return Table(cells, grader_versions=versions, data_digest=data_digest(tuning))


def fit_cell(labels: dict[str, str], k: int, n: int, cells: int, tolerance: float) -> Cell:
    lower, upper = lower_bound(k, n, _ALPHA / cells), upper_bound(k, n, _ALPHA / cells)
    sure = "pass" if upper <= tolerance else "fail" if lower >= 0.5 else "review"
    disposition = sure if n >= _CELL_CASES_MIN else "review"
    return Cell(labels, disposition, n, k, round(lower, 6), round(upper, 6))


def inversions(table: Table, rows: Sequence[GradedCase]) -> Iterator[tuple[Cell, Cell]]:
    """Each passing cell, paired with a cell that has fewer faults and yet does not pass."""
    criteria = table.grader_versions
    failing = {
        (name, row.readings[name].label)
        for row in rows
        for name in criteria
        if row.readings[name].outcome == "fail"
    }

    def faults(labels: Mapping[str, str]) -> set[tuple[str, str]]:
        return {pair for pair in labels.items() if pair in failing}

    for worse in (cell for cell in table.cells if cell.disposition == "pass"):
        for better in (cell for cell in table.cells if cell.disposition != "pass"):
            if faults(better.labels) < faults(worse.labels):
                yield worse, better


def _one_a_conversation(rows: Iterable[GradedCase]) -> list[GradedCase]:
    """One case of each conversation. Keys are hashes, so the choice is random but repeatable."""
    ordered = sorted(rows, key=lambda row: row.content)
    return list({row.unit: row for row in ordered}.values())


def _scores(grader: str, rows: Iterable[GradedCase]) -> Iterator[tuple[str | None, float]]:
    for row in rows:
        if (score := row.readings[grader].score) is not None:
            yield row.truth(grader), score
