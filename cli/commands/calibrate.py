import asyncio
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from ...policy.contract import Contract
from ...quality.calibration.blocking import BlockingRules
from ...quality.calibration.calibrating import Calibrating, Method, run_calibration
from ...quality.calibration.document import calibration_report
from ...quality.calibration.results import Saved
from ...quality.calibration.rows import published
from ...quality.calibration.saved import calibration_path, read_calibration, write_json
from ...readers import Mapping
from ...reporting.emit import Destination
from ...schemas.errors import UserError
from ...schemas.labels import DISPOSITION
from ..options.common import CONTRACT, Common, common_options, files_argument
from ..options.labelled_files import examiner_of, ignore_label_option
from ..options.reading import mapping_options
from ..options.reports import finish, report_options

_HOLDOUT = 0.3


class _Share(click.FloatRange):
    # click words its refusal with this. `--holdout FILE` is an easy slip.
    name = "share, such as 0.3. Name the files before this option"


_SHARE = _Share(0, 1, min_open=True, max_open=True)


@click.command()
@files_argument
@click.option(
    "--fail-on",
    multiple=True,
    metavar="KIND[:GRADER]",
    envvar="VETOLINE_FAIL_ON",
    help="Exit 1 on any false-accept, false-reject, broken-pair or probe. May be repeated.",
)
@click.option(
    "--holdout",
    type=_SHARE,
    is_flag=False,
    flag_value=_HOLDOUT,
    metavar="[SHARE]",
    envvar="VETOLINE_HOLDOUT",
    help=f"Keep this share of the cases apart, and propose thresholds.  [alone: {_HOLDOUT}]",
)
@click.option("--fit", is_flag=True, help="Fit the policy's aggregate table, with a holdout.")
@click.option(
    "--tolerance",
    type=_SHARE,
    default=0.05,
    show_default=True,
    metavar="SHARE",
    envvar="VETOLINE_TOLERANCE",
    help="The share of bad cases that a proposed threshold or a passing cell may let through.",
)
@click.option(
    "--repeats",
    type=click.IntRange(1, 25),
    default=1,
    metavar="N",
    envvar="VETOLINE_REPEATS",
    help="Grade each case N times, to measure stability.",
)
@click.option("--probes", is_flag=True, help="Add text aimed at the judge to cases that it fails.")
@click.option("--checks-only", is_flag=True, help="Leave out the judges and the policy.")
@click.option("--no-save", is_flag=True, help="Leave the saved calibration as it is.")
@click.option(
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    envvar="VETOLINE_OUT",
    help="Write each case's labels and grades here, as JSON lines.",
)
@ignore_label_option
@report_options
@mapping_options
@common_options(*CONTRACT, "store", "json")
def calibrate(
    files: Sequence[Path],
    fail_on: Sequence[str],
    holdout: float | None,
    fit: bool,
    tolerance: float,
    repeats: int,
    probes: bool,
    checks_only: bool,
    no_save: bool,
    out: Path | None,
    ignored: Sequence[str],
    destination: Destination,
    mapping: Mapping,
    common: Common,
) -> None:
    """Test the graders and the policy against the cases' labels, and save the result.

    It exits 1 if a blocking rule is broken or a canary flips, and 3 if a grader erred, a record
    is unreadable or a rule could not be tested. Judges' answers in the store are reused.

    \b
    Example:
      vetoline calibrate calibration.jsonl --fail-on false-accept --html report.html
    """
    contract = common.contract()
    holdout = holdout or contract.file.calibration.holdout or (_HOLDOUT if fit else None)
    rules = BlockingRules(contract, fail_on)
    method = Method(rules, holdout, fit, tolerance, repeats, probes, checks_only)
    _check_usage(contract, method)
    if checks_only:
        ignored = [*ignored, DISPOSITION, *(judge.name for judge in contract.judges)]
    saved_path, policy_path = calibration_path(common.graders_path()), common.policy_path()
    destination.protect([*files, common.graders_path(), policy_path, saved_path], out=out)
    had_holdout = bool(read_calibration(saved_path).holdout_looks)

    with examiner_of(files, mapping, contract.graders, ignored, common.store) as examiner:
        done = asyncio.run(run_calibration(contract, examiner, method))

    notes = _save(done, saved_path, files, write=not no_save)
    if had_holdout and not holdout:
        notes.append(
            "An earlier calibration kept a holdout, and this one shows all cases. "
            "Set calibration.holdout in the policy to keep it apart every time."
        )
    if done.found.table and policy_path:
        table_path = policy_path.with_name(f"{policy_path.stem}.table.json")
        write_json(table_path, done.found.table)
        notes.append(
            f"Wrote {table_path}. The figures for {DISPOSITION} are under that table, which a "
            f'policy uses once its "aggregate" has "table": "{table_path.name}".'
        )
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        with out.open("wb") as lines:
            rows = (published(row, with_policy=not checks_only) for row in done.rows)
            lines.writelines(msgspec.json.encode(row) + b"\n" for row in rows)
    finish(done.found, calibration_report(done.found, notes), destination)


def _check_usage(contract: Contract, method: Method) -> None:
    if method.fit and not contract.file.aggregate:
        raise UserError('--fit needs a policy with "aggregate": {"criteria": [GRADER, …]}.')
    if method.fit and method.checks_only:
        raise UserError("--fit needs the whole policy. Leave out --checks-only.")
    if method.checks_only and not contract.checks:
        raise UserError("Every grader is a judge. Leave out --checks-only.")


def _save(done: Calibrating, path: Path, files: Sequence[Path], write: bool) -> list[str]:
    """Returns what to tell the reader. A folder that cannot be written does not lose the report."""
    before = read_calibration(path)
    saved, criteria = done.recorded_in(before, path, files)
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
