import asyncio
from collections.abc import Sequence
from pathlib import Path

import click

from ...quality.calibration.calibrating import HOLDOUT_SHARE, Method
from ...quality.calibration.document import calibration_document
from ...quality.calibration.files import Targets, calibrate_files
from ...quality.calibration.saved import calibration_path
from ...quality.calibration.set_grader import LabelledFiles
from ...readers import Mapping
from ...reporting.emit import Destination
from ...reporting.terminal import Progress
from ..options.common import CONTRACT, Common, common_options, files_argument
from ..options.labelled_files import ignore_label_option
from ..options.reading import mapping_options
from ..options.reports import finish, report_options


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
    flag_value=HOLDOUT_SHARE,
    metavar="[SHARE]",
    envvar="VETOLINE_HOLDOUT",
    help=f"Keep this share of the cases apart, and propose thresholds.  [alone: {HOLDOUT_SHARE}]",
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
@click.option("--no-save", is_flag=True, help="Write neither the calibration nor a fitted table.")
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

    It exits 1 if a canary flips or a blocking rule is broken: by default, on a false accept by a
    grader that can veto, or a judge that accepts half of its bad cases. It exits 3 if a grader
    erred, a record is unreadable or a rule could not be tested. Judges' answers are reused.

    \b
    Example:
      vetoline calibrate calibration.jsonl --fail-on false-accept --html report.html
    """
    graders, policy = common.graders_path(), common.policy_path()
    destination.protect([*files, graders, policy, calibration_path(graders)], out=out)
    method = Method(fail_on, holdout, fit, tolerance, repeats, probes, checks_only)
    targets = Targets(graders, policy, save=not no_save, out=out)
    with Progress("Graded") as progress:
        labelled = LabelledFiles(files, common.store, mapping, ignored, progress.update)
        found = asyncio.run(calibrate_files(common.contract(), labelled, method, targets))
    finish(found, calibration_document(found), destination)
