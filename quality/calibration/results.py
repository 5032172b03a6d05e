"""Computes a calibration's result from graded cases. The result is also the command's JSON."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from ...analytics.summary import Spending
from ...graders.human_labels import CAUSES, MODEL
from ...graders.masking import Masker
from ...graders.masking.evidence import publishable
from ...policy.contract import Contract
from ...policy.file import Cell, Table
from ...reporting.document import Condition
from ...schemas.labels import DISPOSITION
from ...schemas.records import DISPOSITIONS
from ..statistics.intervals import Rate, rate, with_interval_of
from . import raters
from .challenges import CanaryFault, Pair, Probed, pairs
from .measures import Group, Measure, by_slice, measure
from .rows import GradedCase, reaching_judges, without_copies
from .tuning import Threshold, data_digest, propose_threshold


class Disagreement(Struct, frozen=True, kw_only=True):
    id: str
    criterion: str
    # What people said; the grader said the other.
    human: str
    slices: dict[str, str]
    rationale: str
    grader_said: str
    cause: str | None
    reference: str | None


class Measures(Struct, kw_only=True):
    cases: int
    graders: dict[str, Measure]
    policy: Measure
    # The judges and the policy again, on the cases that no check stops.
    reaching: dict[str, Measure] = {}
    # Cases, each counted once however many graders were wrong about it.
    falsely_accepted: int
    falsely_rejected: int
    # Of all cases, labelled or not.
    dispositions: dict[str, int]
    review_volume: Rate
    model_labelled: int
    slices_left_out: list[str] = []

    def of(self, criterion: str) -> Measure:
        return self.policy if criterion == DISPOSITION else self.graders[criterion]

    def by_criterion(self) -> dict[str, Measure]:
        """The measures of the graders, and of the policy, that have labels."""
        every = {**self.graders, DISPOSITION: self.policy}
        return {
            name: one for name, one in every.items() if one.unlabelled < self.cases or one.ranks
        }


class Holdout(Measures, kw_only=True):
    digest: str
    # How many versions of the contract have been scored on it, this one included.
    looks: int = 1


class Saved(Struct, frozen=True):
    file: str
    criteria: list[str]


class CalibrationResult(Measures, kw_only=True):
    """With a holdout, every field but `holdout` is of the tuning part."""

    holdout: Holdout | None = None
    disagreements: list[Disagreement] = []
    causes: dict[str, int] = {}
    references: dict[str, int] = {}
    reviewers: dict[str, raters.Reviewers] = {}
    position_bias: dict[str, raters.PositionBias] = {}
    stability: dict[str, raters.Stability] = {}
    shared_errors: list[raters.SharedErrors] = []
    canaries: int = 0
    canary_faults: list[CanaryFault] = []
    pairs: list[Pair] = []
    probes: list[Probed] = []
    thresholds: dict[str, Threshold] = {}
    table: Table | None = None
    # Each cell of it that passes, with a better one that does not.
    inversions: list[tuple[Cell, Cell]] = []
    checks: list[Condition] = []
    unreadable: int = 0
    judges: Spending | None = None
    saved: Saved | None = None
    # About the files that were read and written.
    notes: list[str] = []

    @property
    def parts(self) -> dict[str, Measures]:
        """By the words that name each in a title."""
        return {", tuning part": self, ", holdout": self.holdout} if self.holdout else {"": self}

    def __bool__(self) -> bool:
        """Whether the command would exit 0."""
        return all(check.result == "pass" for check in self.checks)

    def without_policy(self) -> None:
        """Drop the policy's figures, for a calibration in which only some graders ran."""
        self.pairs = [pair for pair in self.pairs if pair.criterion != DISPOSITION]
        self.stability.pop(DISPOSITION, None)
        for part in self.parts.values():
            part.dispositions, part.review_volume = {}, rate(0, 0, "the policy was not run")


def calibration_of(
    contract: Contract,
    tuning: Sequence[GradedCase],
    holdout: Sequence[GradedCase] | None = None,
    *,
    canaries: Sequence[GradedCase] = (),
    repeats: Sequence[Mapping[str, GradedCase]] = (),
    tolerance: float = 0.05,
) -> CalibrationResult:
    """Canaries are easy on purpose, so they are in no rate."""
    found = CalibrationResult(**_measures(contract, tuning, ids=True), canaries=len(canaries))
    labelled = list(found.by_criterion())
    judges = [judge.name for judge in contract.judges]
    if holdout is not None:
        digest = data_digest(holdout)
        found.holdout = Holdout(**_measures(contract, holdout, ids=False), digest=digest)
        found.thresholds = {
            name: propose_threshold(name, tuning, holdout, tolerance)
            for name in labelled
            if name != DISPOSITION and found.graders[name].ranks
        }
    found.disagreements = sorted(
        (_disagreement(row, name, contract.masker) for row in tuning for name in row.wrong),
        key=lambda one: one.human,
    )
    given = Counter(one.cause for one in found.disagreements)
    found.causes = {cause or "not_given": given[cause] for cause in (*CAUSES, None)}
    found.references = dict(Counter(r.marks.reference for r in tuning if r.marks.reference))
    distinct = without_copies(tuning)
    found.reviewers = {name: one for name in labelled if (one := raters.reviewers(name, distinct))}
    found.position_bias = {
        name: b for name in judges if (b := raters.position_bias(name, distinct))
    }
    found.shared_errors = list(raters.shared_errors([j for j in judges if j in labelled], tuning))
    found.pairs = list(pairs(tuning, {row.id: row for row in (*canaries, *tuning)}))
    if repeats:
        criteria = [*(judges or found.graders), DISPOSITION]
        found.stability = {name: raters.stability(name, distinct, repeats) for name in criteria}
    return found


def _measures(contract: Contract, rows: Sequence[GradedCase], ids: bool) -> dict[str, Any]:
    group = Group(rows)
    sliced, too_fine = by_slice(rows)
    counts = Counter(row.disposition for row in rows)
    wrong = Counter(label for row in group.wrong for label in {*map(row.truth, row.wrong)})
    scored = {one.name: hasattr(one.settings, "pass_threshold") for one in contract.graders}
    return {
        "cases": len(rows),
        "graders": {
            name: measure(name, group, sliced, ids=ids, scored=scored[name]) for name in scored
        },
        "policy": measure(DISPOSITION, group, sliced, ids=ids),
        "reaching": _reaching(contract, rows, ids) if contract.judges else {},
        "falsely_accepted": wrong["fail"],
        "falsely_rejected": wrong["pass"],
        "dispositions": {name: counts[name] for name in DISPOSITIONS},
        "review_volume": with_interval_of(_review_rate(without_copies(rows)), _review_rate(rows)),
        "model_labelled": sum(count for row, count in group.alike if _is_model_labelled(row)),
        "slices_left_out": too_fine,
    }


def _reaching(contract: Contract, rows: Sequence[GradedCase], ids: bool) -> dict[str, Measure]:
    reaching = reaching_judges(rows, contract)
    group, (sliced, _) = Group(reaching), by_slice(reaching)
    criteria = [*(judge.name for judge in contract.judges), DISPOSITION]
    return {name: measure(name, group, sliced, ids=ids) for name in criteria}


def _review_rate(rows: Sequence[GradedCase]) -> Rate:
    return rate(sum(row.disposition == "review" for row in rows), len(rows))


def _is_model_labelled(row: GradedCase) -> bool:
    return any(vote.by == MODEL for truth in row.truths.values() for vote in truth.votes)


def _disagreement(row: GradedCase, criterion: str, masker: Masker) -> Disagreement:
    truth = row.truths[criterion]
    said = row.reasons[0].code if criterion == DISPOSITION else row.said.get(criterion)
    return Disagreement(
        id=row.id,
        criterion=criterion,
        human=truth.label or "",
        slices=row.slices,
        rationale=truth.rationale and publishable(truth.rationale, masker),
        grader_said=said or row.readings[criterion].label or "",
        cause=truth.cause,
        reference=row.marks.reference,
    )
