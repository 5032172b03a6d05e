import asyncio
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click

from ...quality.calibration.set_grader import LabelledFiles
from ...quality.compare.approvals import Approvals, read_approvals
from ...quality.compare.comparing import compare_contracts, compare_shadow
from ...quality.compare.document import comparison_document
from ...quality.compare.versions.document import versions_document
from ...quality.compare.versions.grading import VersionOutputs, compare_outputs
from ...quality.compare.versions.reading import SliceVersions, read_runs, read_slices
from ...quality.compare.versions.result import VersionComparison
from ...readers import read_files
from ...reporting.terminal import Progress
from ...schemas.errors import UserError
from ...streams.contract_files import load_contract
from ..common import Common
from ..options import (
    CANDIDATE,
    CONTRACT,
    LOG,
    PATH,
    READING,
    REPORTS,
    command,
    ignore_label_option,
    setting,
)


@command(*CANDIDATE, *REPORTS, *READING, *CONTRACT, *LOG, "json")
@click.argument("files", nargs=-1, type=PATH, metavar="[FILE]...")
@click.option("--by", metavar="SLICE", help="The slice that tells the two versions apart.")
@click.option("--baseline", metavar="VALUE", help="Its value in the old version.")
@click.option("--candidate", "new_value", metavar="VALUE", help="In the new, if it has several.")
@click.option("--runs", type=(int, int), metavar="OLD NEW", help="Two runs of the store.")
@setting("--new-graders", type=PATH, metavar="FILE")
@setting("--new-policy", type=PATH, metavar="FILE")
@setting("--new-judge", metavar="MODEL", help="Use this model for every judge of the new side.")
@click.option(
    "--shadow",
    is_flag=True,
    help="In place of FILE, take the shadow run of --new-policy, or else the latest.",
)
@setting(
    "--approved",
    type=PATH,
    metavar="FILE",
    help="The changes that are meant, each with a rationale.",
)
@ignore_label_option
def compare(
    files: Sequence[Path],
    by: str | None,
    baseline: str | None,
    new_value: str | None,
    runs: tuple[int, int] | None,
    new_graders: Path | None,
    new_policy: Path | None,
    new_judge: str | None,
    shadow: bool,
    approved: Path | None,
    ignored: Sequence[str],
    common: Common,
) -> None:
    """Say which version of an application is better; or try new graders or policy.

    Two versions are two files, two values of a slice, or two runs. It exits 1 if the new one has
    a new veto, or is worse overall or in a slice; and 3 past the policy's maxIncompleteRate.

    With --new-graders, --new-policy, --new-judge or --shadow, it sets old decisions beside new
    ones on the same cases, and exits 1 if a change is not approved. Approvals are a list, and
    each selects by "cases", "reason" or "grader":

    \b
      - {cases: [t-17], was: pass, now: fail, rationale: It invents a deadline.}

    \b
    Examples:
      vetoline compare old.jsonl new.jsonl --markdown compare.md
      vetoline compare --by prompt --baseline v1
      vetoline compare calibration.jsonl --new-policy next.json --approved approved-changes.yaml
    """
    if (by is None) != (baseline is None) or (new_value and not by):
        raise UserError("Give --by and --baseline together, such as --by prompt --baseline v1.")
    if not (new_graders or new_policy or new_judge or shadow):
        common.protect(*files)
        slices = None if by is None or baseline is None else SliceVersions(by, baseline, new_value)
        versions = _versions(files, slices, runs, common)
        common.show(versions, versions_document(versions))
    if by or runs or common.candidate.is_narrowed:
        raise UserError(
            "--by, --runs, --slice, --since and --until are for two versions of an application, "
            "under the same graders and policy. Leave out either these or what is new."
        )
    if bool(files) == shadow:
        raise UserError("Name the files of cases to compare on, or give --shadow; not both.")
    if shadow and (new_graders or new_judge):
        raise UserError("A shadow run tries a policy alone. To try graders, compare on files.")
    approvals = read_approvals(approved) if approved else Approvals()
    old_files = (common.graders_path(), common.policy_path()) if files else ()
    common.destination.protect([*files, *old_files, new_graders, new_policy, approved])
    if shadow:
        found = common.with_log(compare_shadow, approvals, new_policy, common.graders, common.judge)
    else:
        graders = new_graders or common.graders_path()
        paths = graders, new_policy or common.policy_for(graders)
        old, new = common.contract(), load_contract(*paths, new_judge or common.judge)
        with Progress("Graded") as progress:
            labelled = LabelledFiles(files, common.store, common.mapping, ignored, progress.update)
            found = asyncio.run(compare_contracts(old, new, labelled, approvals))
    common.show(found, comparison_document(found))


def _versions(
    files: Sequence[Path], by: SliceVersions | None, runs: tuple[int, int] | None, common: Common
) -> VersionComparison:
    def read(name: str, paths: Sequence[Path]) -> VersionOutputs:
        skipped = Counter[str]()
        return VersionOutputs(name, read_files(paths, common.mapping, skipped), skipped)

    if (runs and (by or files)) or not (runs or by or len(files) == 2):
        raise UserError(
            "Name two versions: OLD_FILE NEW_FILE, --by SLICE --baseline VALUE, or --runs OLD NEW. "
            "Or say what is new: --new-graders FILE, --new-policy FILE or --new-judge MODEL."
        )
    within = common.candidate
    with Progress("Graded" if files else "Read") as progress:
        if runs:
            return asyncio.run(read_runs(common.store, runs, within, progress.update))
        if by and not files:
            return common.with_log(read_slices, common.store, by, within, progress.update)
        outputs = [read("the input", files)] if by else [read(str(one), [one]) for one in files]
        contract = common.contract()
        return asyncio.run(
            compare_outputs(contract, outputs, common.store, by, within, progress.update)
        )
