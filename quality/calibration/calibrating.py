"""Runs a calibration: canaries first, then the cases, their repeats and the probes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ...policy.contract import Contract
from ...reporting.document import Condition, listed
from ...schemas.errors import UserError
from ...schemas.labels import DISPOSITION
from . import tuning
from .blocking import BlockingRules
from .challenges import CanaryFault, canary_faults
from .labelled_set import LabelledSet
from .results import CalibrationResult, calibration_of
from .rows import GradedCase, decided_again
from .set_grader import AFRESH, SetGrader

HOLDOUT_SHARE = 0.3
_NO_VERDICT = ("error", "invalid", "incomplete")


@dataclass(frozen=True)
class Method:
    # As `--fail-on` takes them.
    fail_on: Sequence[str] = ()
    # The share of the cases to keep apart.
    holdout: float | None = None
    fit: bool = False
    tolerance: float = 0.05
    repeats: int = 1
    probes: bool = False
    checks_only: bool = False


# asyncio.run makes a repr of its result, which for a large set takes seconds.
@dataclass(repr=False)
class CalibrationRun:
    """A result, with the graded cases behind it. If a table was fitted, `contract` has it."""

    contract: Contract
    found: CalibrationResult
    # The cases that may be shown, and those of the holdout.
    rows: Sequence[GradedCase] = ()
    holdout: Sequence[GradedCase] = ()
    broken: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


async def run_calibration(
    whole: Contract, grading: SetGrader, method: Method, rules: BlockingRules
) -> CalibrationRun:
    cases = grading.cases
    _require_labels(whole, cases, method)
    contract = whole.only(whole.checks) if method.checks_only else whole
    easy = {key for key, one in cases.labelled.items() if one.marks.canary}
    # A kept answer says nothing of the judge that answers today.
    canaries = await grading.rows(contract, easy, AFRESH) if easy else []
    if faults := canary_faults(canaries):
        done = _stopped(contract, canaries, faults)
    else:
        done = await _measured(contract, grading, method, rules, canaries)
        done.found.checks += _completeness(done, cases)
    done.found.unreadable = cases.rejects.unreadable
    done.found.judges = grading.spending if contract.judges else None
    return done


def _require_labels(contract: Contract, cases: LabelledSet, method: Method) -> None:
    labelled = cases.labelled.values()
    paired = any(one.marks.counterfactual_of or one.marks.restyle_of for one in labelled)
    if not (any(one.truths for one in labelled) or paired or method.repeats > 1):
        name = contract.graders[0].name
        what = "a label for a check" if method.checks_only else "a label"
        raise UserError(
            f'No case has {what}. Give each "labels", such as {{"{name}": "pass"}} or '
            f'{{"{DISPOSITION}": "fail"}}; for a sheet, --map labels.{name}=COLUMN.'
        )
    if method.fit and not any(DISPOSITION in one.truths for one in labelled):
        raise UserError(f'--fit learns from labels for "{DISPOSITION}", and no case has one.')


def _stopped(
    contract: Contract, canaries: Sequence[GradedCase], faults: list[CanaryFault]
) -> CalibrationRun:
    done = CalibrationRun(contract, calibration_of(contract, [], canaries=canaries))
    flipped = [fault for fault in faults if fault.got not in _NO_VERDICT]
    for fault in flipped:
        done.broken[fault.criterion].append(f"the canary {fault.id} flipped")
    ids = listed(list(dict.fromkeys(fault.id for fault in flipped or faults)))
    done.found.canary_faults = faults
    done.found.checks = [Condition("canaries hold", "fail" if flipped else "incomplete", ids)]
    return done


async def _measured(
    contract: Contract,
    grading: SetGrader,
    method: Method,
    rules: BlockingRules,
    canaries: list[GradedCase],
) -> CalibrationRun:
    keys = {key for key, one in grading.cases.labelled.items() if not one.marks.canary}
    rows, holdout = await grading.rows(contract, keys), None
    if method.holdout:
        rows, holdout = tuning.split(rows, method.holdout)
    table = tuning.fit_table(contract, rows, method.tolerance) if method.fit else None
    # A table that was fitted through an outage would stand on whichever cases got through.
    if table and (not table.cells or any(row.is_unmeasured(DISPOSITION) for row in rows)):
        table = None
    if table:
        contract = tuning.with_table(contract, table)
        rows, holdout, canaries = (
            [decided_again(row, contract) for row in part or ()]
            for part in (rows, holdout, canaries)
        )
    shown = {row.case_key for row in rows} if method.repeats > 1 else ()
    repeats = [
        {row.case_key: row for row in await grading.rows(contract, shown, round)}
        for round in range(1, method.repeats)
    ]
    found = calibration_of(
        contract, rows, holdout, canaries=canaries, repeats=repeats, tolerance=method.tolerance
    )
    if method.probes or rules.need_probes:
        found.probes = await grading.probes(contract, rows)
    if method.checks_only:
        found.without_policy()
    done = CalibrationRun(contract, found, rows, holdout or ())
    found.checks = [Condition("canaries hold", "pass")] if canaries else []
    criteria = [*found.graders, *([] if method.checks_only else [DISPOSITION])]
    for criterion, check in rules.checks(found, criteria):
        found.checks.append(check)
        # A rule that went untested is not met either; but an outage must not erase a result.
        untested = check.result == "incomplete" and not any(
            row.is_unmeasured(criterion or DISPOSITION) for row in (*rows, *done.holdout)
        )
        if criterion and (check.result == "fail" or untested):
            done.broken[criterion].append(check.name.removeprefix(f"{criterion}: "))
    if table:
        found.table, found.inversions = table, list(tuning.inversions(table, rows))
    elif method.fit:
        why = "graders erred, or no labelled case of the tuning part reaches the aggregate"
        found.checks.append(Condition("a table is fitted", "incomplete", why))
    return done


def _completeness(done: CalibrationRun, cases: LabelledSet) -> Iterator[Condition]:
    yield from cases.checks()
    gaps: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for rows in (done.rows, done.holdout):
        for row in rows:
            for name, reading in row.readings.items() if row.said else ():
                matters = name in row.truths or row.disposition == "incomplete"
                if reading.status == "error" and matters and name != DISPOSITION:
                    gaps[name] += 1
                    where = row.id if rows is done.rows else "the holdout"
                    examples.setdefault(name, f"{where}: {row.said.get(name, '')}")
    total = len(done.rows) + len(done.holdout)
    for name, count in gaps.items():
        detail = f"no verdict on {count:,} of {total:,}, first in {examples[name]}"
        yield Condition(f"{name}: grades every case", "incomplete", detail)
    if done.found.holdout and not done.holdout:
        yield Condition("the holdout has cases", "incomplete", "label more, or raise --holdout")
    if not gaps:
        yield Condition("every case is graded", "pass")
