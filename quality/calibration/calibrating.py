"""Runs a calibration: canaries first, then the cases, their repeats and the probes."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ...policy.contract import Contract
from ...reporting.document import Condition, listed
from ...schemas import times
from ...schemas.errors import UserError
from ...schemas.labels import DISPOSITION
from . import recording, tuning
from .blocking import BlockingRules
from .challenges import CanaryFault, canary_faults
from .examining import Examiner
from .labelled_set import LabelledSet
from .results import Calibration, calibration_of
from .rows import Row, decided_again
from .saved import SavedCalibration, file_digest

_PROBED_CASES = 20
_NO_VERDICT = ("error", "invalid", "incomplete")


@dataclass(frozen=True)
class Method:
    rules: BlockingRules
    holdout: float | None
    fit: bool
    tolerance: float
    repeats: int
    probes: bool
    checks_only: bool


# asyncio.run makes a repr of its result, which for a large set takes seconds.
@dataclass(repr=False)
class Calibrating:
    """What a calibration came to. With a fitted table, `contract` has that table."""

    contract: Contract
    found: Calibration
    # Those that may be shown, and those of the holdout.
    rows: Sequence[Row] = ()
    holdout: Sequence[Row] = ()
    broken: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def recorded_in(
        self, saved: SavedCalibration, path: Path, files: Sequence[Path]
    ) -> tuple[SavedCalibration, list[str]]:
        """The saved calibration at `path` with this one added, and the criteria that it adds."""
        digests = {
            Path(os.path.relpath(file, path.parent)).as_posix(): file_digest(file)
            for file in files
            if file.is_file()
        }
        evidence = recording.Evidence(
            [*self.rows, *self.holdout], digests, self.broken, times.now()
        )
        entries = recording.calibrated(self.contract, self.found, evidence)
        if self.found.holdout and self.found.dispositions:
            saved = recording.with_look(saved, self.found.holdout.digest, self.contract)
            self.found.holdout.looks = len(saved.holdout_looks[self.found.holdout.digest])
        return recording.with_entries(saved, entries), list(entries)


async def run_calibration(whole: Contract, examiner: Examiner, method: Method) -> Calibrating:
    cases = examiner.cases
    _require_labels(whole, cases, method)
    contract = whole.only(whole.checks) if method.checks_only else whole
    easy = {key for key, one in cases.labelled.items() if one.marks.canary}
    canaries = await examiner.rows(contract, easy) if easy else []
    if faults := canary_faults(canaries):
        done = _stopped(contract, canaries, faults)
    else:
        done = await _measured(contract, examiner, method, canaries, cases.labelled.keys() - easy)
        done.found.checks += _completeness(done, cases)
    done.found.unreadable = cases.unreadable
    done.found.judges = examiner.spending if contract.judges else None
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


def _stopped(contract: Contract, canaries: Sequence[Row], faults: list[CanaryFault]) -> Calibrating:
    done = Calibrating(contract, calibration_of(contract, [], canaries=canaries))
    flipped = [fault for fault in faults if fault.got not in _NO_VERDICT]
    for fault in flipped:
        done.broken[fault.criterion].append(f"the canary {fault.id} flipped")
    ids = listed(list(dict.fromkeys(fault.id for fault in flipped or faults)))
    done.found.canary_faults = faults
    done.found.checks = [Condition("canaries hold", "fail" if flipped else "incomplete", ids)]
    return done


async def _measured(
    contract: Contract, examiner: Examiner, method: Method, canaries: list[Row], keys: set[str]
) -> Calibrating:
    rows, holdout = await examiner.rows(contract, keys), None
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
        {row.case_key: row for row in await examiner.rows(contract, shown, round)}
        for round in range(1, method.repeats)
    ]
    found = calibration_of(
        contract, rows, holdout, canaries=canaries, repeats=repeats, tolerance=method.tolerance
    )
    if method.probes or method.rules.need_probes:
        found.probes = await examiner.probes(contract, rows, _PROBED_CASES)
    if method.checks_only:
        found.without_policy()
    done = Calibrating(contract, found, rows, holdout or ())
    found.checks = [Condition("canaries hold", "pass")] if canaries else []
    criteria = [*found.graders, *([] if method.checks_only else [DISPOSITION])]
    for criterion, check in method.rules.checks(found, criteria):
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


def _completeness(done: Calibrating, cases: LabelledSet) -> Iterator[Condition]:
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
