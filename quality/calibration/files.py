"""Calibrates on files of labelled cases, and writes the files that a calibration leaves."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...policy.contract import Contract
from ...schemas.errors import UserError
from ...schemas.labels import DISPOSITION
from ...streams.private_files import open_private
from .blocking import BlockingRules
from .calibrating import HOLDOUT_SHARE, Method, run_calibration
from .recording import record
from .results import CalibrationResult
from .rows import published
from .saved import calibration_path, read_calibration, write_json
from .set_grader import LabelledFiles, set_grader


class Targets(NamedTuple):
    # The saved calibration lies beside the graders file, and a fitted table beside the policy.
    graders: Path
    policy: Path | None = None
    save: bool = True
    # For each case's labels and grades.
    out: Path | None = None


async def calibrate_files(
    contract: Contract, files: LabelledFiles, method: Method, targets: Targets
) -> CalibrationResult:
    rules = BlockingRules(contract, method.fail_on)
    _check_usage(contract, method)
    usual = contract.file.calibration.holdout or (HOLDOUT_SHARE if method.fit else None)
    method = replace(method, holdout=method.holdout or usual)
    if method.checks_only:
        judges = (judge.name for judge in contract.judges)
        files = files._replace(ignored=[*files.ignored, DISPOSITION, *judges])
    saved_path = calibration_path(targets.graders)
    had_holdout = bool(read_calibration(saved_path).holdout_looks)

    with set_grader(files, contract.graders) as grading:
        done = await run_calibration(contract, grading, method, rules)

    found = done.found
    found.notes = [*grading.cases.notes(), *record(done, saved_path, files.paths, targets.save)]
    if had_holdout and not method.holdout:
        found.notes.append(
            "An earlier calibration kept a holdout, and this one shows all cases. "
            "Set calibration.holdout in the policy to keep it apart every time."
        )
    # The policy may already name the table's file, so one that broke a rule must not replace it.
    if found.table and (done.broken.get(DISPOSITION) or not targets.save):
        found.notes.append(f"The figures for {DISPOSITION} are under a table that was not written.")
    elif found.table and targets.policy:
        table_path = targets.policy.with_name(f"{targets.policy.stem}.table.json")
        write_json(table_path, found.table)
        found.notes.append(
            f"Wrote {table_path}. The figures for {DISPOSITION} are under that table, which a "
            f'policy uses once its "aggregate" has "table": "{table_path.name}".'
        )
    if targets.out:
        targets.out.parent.mkdir(parents=True, exist_ok=True)
        with open(targets.out, "wb", opener=open_private) as lines:
            rows = (published(row, with_policy=not method.checks_only) for row in done.rows)
            lines.writelines(msgspec.json.encode(row) + b"\n" for row in rows)
    return found


def _check_usage(contract: Contract, method: Method) -> None:
    if method.fit and not contract.file.aggregate:
        raise UserError('--fit needs a policy with "aggregate": {"criteria": [GRADER, …]}.')
    if method.fit and method.checks_only:
        raise UserError("--fit needs the whole policy. Leave out --checks-only.")
    if method.checks_only and not contract.checks:
        raise UserError("Every grader is a judge. Leave out --checks-only.")
