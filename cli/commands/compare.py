import asyncio
from collections.abc import Sequence
from pathlib import Path

import click

from ...quality.calibration.set_grader import LabelledFiles
from ...quality.compare.approvals import Approvals, read_approvals
from ...quality.compare.comparing import compare_contracts, compare_shadow
from ...quality.compare.document import comparison_document
from ...readers import Mapping
from ...reporting.emit import Destination
from ...reporting.terminal import Progress
from ...schemas.errors import UserError
from ...streams.contract_files import load_contract
from ..options.common import CONTRACT, LOG, Common, common_options
from ..options.labelled_files import ignore_label_option
from ..options.reading import mapping_options
from ..options.reports import finish, report_options

_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("files", nargs=-1, type=_PATH, metavar="[FILE]...")
@click.option("--new-graders", type=_PATH, metavar="FILE", envvar="VETOLINE_NEW_GRADERS")
@click.option("--new-policy", type=_PATH, metavar="FILE", envvar="VETOLINE_NEW_POLICY")
@click.option(
    "--new-judge",
    metavar="MODEL",
    envvar="VETOLINE_NEW_JUDGE",
    help="Use this model for every judge of the new side.",
)
@click.option(
    "--shadow",
    is_flag=True,
    help="In place of FILE, take the shadow run of --new-policy, or else the latest.",
)
@click.option(
    "--approved",
    type=_PATH,
    metavar="FILE",
    envvar="VETOLINE_APPROVED",
    help="The changes that are meant, each with a rationale.",
)
@ignore_label_option
@report_options
@mapping_options
@common_options(*CONTRACT, *LOG, "json")
def compare(
    files: Sequence[Path],
    new_graders: Path | None,
    new_policy: Path | None,
    new_judge: str | None,
    shadow: bool,
    approved: Path | None,
    ignored: Sequence[str],
    destination: Destination,
    mapping: Mapping,
    common: Common,
) -> None:
    """Set old graders and policy beside new ones, on the same cases.

    A case is the same, an intentional change or an unexplained one. It exits 1 if any is
    unexplained, and 3 if a case is incomplete or unreadable. An unchanged grader runs once.

    \b
    The file of approvals is a list. Each selects by "cases", "reason" or "grader":
      - {cases: [t-17], was: pass, now: fail, rationale: It invents a deadline.}

    \b
    Example:
      vetoline compare calibration.jsonl --new-policy next.json --approved approved-changes.yaml
    """
    if bool(files) == shadow:
        raise UserError("Name the files of cases to compare on, or give --shadow; not both.")
    if files and not (new_graders or new_policy or new_judge):
        raise UserError(
            "Say what is new: --new-graders FILE, --new-policy FILE or --new-judge MODEL."
        )
    if shadow and (new_graders or new_judge):
        raise UserError("A shadow run tries a policy alone. To try graders, compare on files.")
    approvals = read_approvals(approved) if approved else Approvals()
    old_files = (common.graders_path(), common.policy_path()) if files else ()
    destination.protect([*files, *old_files, new_graders, new_policy, approved])
    if shadow:
        named = (new_policy, common.graders, common.judge)
        found = common.with_log(lambda log: compare_shadow(log, approvals, *named))
    else:
        graders = new_graders or common.graders_path()
        paths = graders, new_policy or common.policy_for(graders)
        old, new = common.contract(), load_contract(*paths, new_judge or common.judge)
        with Progress("Graded") as progress:
            labelled = LabelledFiles(files, common.store, mapping, ignored, progress.update)
            found = asyncio.run(compare_contracts(old, new, labelled, approvals))
    finish(found, comparison_document(found), destination)
