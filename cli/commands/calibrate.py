import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from ...quality.calibration.calibrating import HOLDOUT_SHARE, Method
from ...quality.calibration.document import calibration_document
from ...quality.calibration.files import Targets, calibrate_files
from ...quality.calibration.saved import calibration_path
from ...quality.calibration.set_grader import LabelledFiles
from ...reporting.terminal import Progress
from ..common import Common
from ..options import (
    CONTRACT,
    FILE,
    READING,
    REPORTS,
    command,
    files_argument,
    ignore_label_option,
    setting,
)


class _Share(click.FloatRange):
    # click words its refusal with this. `--holdout FILE` is an easy slip.
    name = "share, such as 0.3. Name the files before this option"


_SHARE = _Share(0, 1, min_open=True, max_open=True)


@command(*REPORTS, *READING, *CONTRACT, "store", "json")
@files_argument
@setting(
    "--fail-on",
    multiple=True,
    metavar="KIND[:GRADER]",
    help="Exit 1 on any false-accept, false-reject, broken-pair or probe. May be repeated.",
)
@setting(
    "--holdout",
    type=_SHARE,
    is_flag=False,
    flag_value=HOLDOUT_SHARE,
    metavar="[SHARE]",
    help=f"Keep this share of the cases apart, and propose thresholds.  [alone: {HOLDOUT_SHARE}]",
)
@click.option("--fit", is_flag=True, help="Fit the policy's aggregate table, with a holdout.")
@setting(
    "--tolerance",
    type=_SHARE,
    default=0.05,
    metavar="SHARE",
    help="The share of bad cases that a proposed threshold or a passing cell may let through.",
)
@setting(
    "--repeats",
    type=click.IntRange(1, 25),
    default=1,
    metavar="N",
    help="Grade each case N times, to measure stability.",
)
@click.option("--probes", is_flag=True, help="Add text aimed at the judge to cases that it fails.")
@click.option("--checks-only", is_flag=True, help="Leave out the judges and the policy.")
@click.option("--no-save", is_flag=True, help="Write neither the calibration nor a fitted table.")
@setting("--out", type=FILE, help="Write each case's labels and grades here, as JSON lines.")
@ignore_label_option
def calibrate(
    files: Sequence[Path],
    no_save: bool,
    out: Path | None,
    ignored: Sequence[str],
    common: Common,
    **method: Any,
) -> None:
    """Test the graders and the policy against the cases' labels, and save the result.

    It exits 1 if a canary flips or a blocking rule is broken: by default, on a false accept by a
    grader that can veto, or a judge that accepts half of its bad cases. It exits 3 if a grader
    erred, a record is unreadable or a rule could not be tested. Judges' answers are reused.

    \b
    Example:
      vetoline calibrate calibration.jsonl --fail-on false-accept --html report.html
    """
    graders = common.graders_path()
    common.protect(*files, calibration_path(graders), out=out)
    targets = Targets(graders, common.policy_path(), save=not no_save, out=out)
    with Progress("Graded") as progress:
        labelled = LabelledFiles(files, common.store, common.mapping, ignored, progress.update)
        found = asyncio.run(calibrate_files(common.contract(), labelled, Method(**method), targets))
    common.show(found, calibration_document(found))
