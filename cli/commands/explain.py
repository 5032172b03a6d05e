from pathlib import Path

import click

from ...audit.explaining import explain_cases
from ...policy.contract import Contract
from ...reporting.emit import emit
from ...reporting.terminal import say
from ...streams.contract_files import load_contract
from ..common import Common
from ..options import LOG, PATH, command


@command("graders", *LOG, "json")
@click.argument("case")
@click.option("--full", is_flag=True, help="Show long values whole, and the judges' prompts.")
@click.option(
    "--export",
    type=PATH,
    metavar="DIR",
    help="Write the case as a folder that another engineer can grade.",
)
@click.option(
    "--rerun",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Ask each judge N times more, to see if it is stable. The calls are paid for.",
)
def explain(case: str, full: bool, export: Path | None, rerun: int | None, common: Common) -> None:
    """Show what each grader saw of a case, and which clause decided it. Secrets are masked.

    CASE is its id, its key, or the id of one of its decisions.

    \b
    Examples:
      vetoline explain leaked-key
      vetoline explain unknown-rule --export for-review
      vetoline explain unknown-rule --rerun 5
    """

    def contract() -> Contract:
        return load_contract(common.graders_path(), None, common.judge)

    *others, last = common.with_log(explain_cases, case, contract, export, rerun)
    if others and not common.json:
        say(f"{len(others) + 1} different cases have this id.\n")
    for one in others:
        emit(one, one.as_document(full), common.destination)
    common.show(last, last.as_document(full))
