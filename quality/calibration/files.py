"""Calibrates on files of labelled cases, and writes the files that a calibration leaves."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from ...policy.contract import Contract
from ...schemas import times
from ...schemas.errors import UserError
from ...schemas.labels import DISPOSITION
from ...streams.private_files import open_private
from . import recording
from .blocking import BlockingRules
from .calibrating import HOLDOUT_SHARE, CalibrationRun, Method, run_calibration
from .results import CalibrationResult, Saved
from .rows import published
from .saved import calibration_path, file_digest, read_calibration, write_json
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
    found.notes = [*grading.cases.notes(), *_save(done, saved_path, files.paths, targets.save)]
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


def _save(done: CalibrationRun, path: Path, files: Sequence[Path], write: bool) -> list[str]:
    """Returns notes for the reader. If the file cannot be written, the result is still shown."""
    saved = before = read_calibration(path)
    digests = {
        Path(os.path.relpath(file, path.parent)).as_posix(): file_digest(file)
        for file in files
        if file.is_file()
    }
    source = recording.Provenance([*done.rows, *done.holdout], digests, done.broken, times.now())
    entries = recording.calibrated(done.contract, done.found, source)
    if (holdout := done.found.holdout) and done.found.dispositions:
        saved = recording.with_look(saved, holdout.digest, done.contract)
        holdout.looks = len(saved.holdout_looks[holdout.digest])
    saved, criteria = recording.with_entries(saved, entries), list(entries)
    if not write:
        return []
    try:
        if saved != before:
            write_json(path, saved)
    except OSError as error:
        return [f"Not saved: {path}: {error.strerror}."]
    done.found.saved = Saved(str(path), criteria) if criteria else None
    notes = [f"Saved in {path}: {', '.join(criteria)}."] if criteria else []
    if left := [name for name in done.found.by_criterion() if name not in criteria]:
        notes.append(
            f"Not saved, as it erred on a labelled case or decided none: {', '.join(left)}."
        )
    return notes
