from pathlib import Path

import click

from ...audit import retrying
from ...audit.letters import chosen_letters, dismiss, list_letters
from ...audit.resending import resend
from ...audit.scope import Scope, scope_in
from ...reporting.terminal import Progress
from ...schemas.errors import UserError
from ...streams.log import Log
from ..common import Common
from ..options import CONTRACT, LOG, PATH, READING, TIMES, command, setting


@command(*TIMES, *READING, *CONTRACT, *LOG, "json")
@click.argument("cases", nargs=-1, metavar="[CASE]...")
@click.option(
    "--dead-letters",
    "of_letters",
    is_flag=True,
    help="Send dead letters again instead. Each CASE is then a letter's id.",
)
@click.option("--list", "only_list", is_flag=True, help="Only list what there is to retry.")
@click.option(
    "--dismiss-as",
    "owner",
    metavar="OWNER",
    help="Close dead letters unsent, in this person's name. The gate then no longer counts them.",
)
@setting("--sinks", type=PATH, metavar="FILE", help="For the dead letters that a sink refused.")
def retry(
    cases: tuple[str, ...],
    of_letters: bool,
    only_list: bool,
    owner: str | None,
    sinks: Path | None,
    common: Common,
) -> None:
    """Grade incomplete cases again, calling only the graders that are missing.

    Each gets a new revision under its own policy. On Kafka the workers make it, and this
    command waits for them. It exits 3 if something is left that it could not mend.

    \b
    Examples:
      vetoline retry --since 6h
      vetoline retry --dead-letters --list
      vetoline retry --dead-letters --map output=answer.text
    """
    if owner is not None and not (of_letters and owner.strip()):
        raise UserError("--dismiss-as goes with --dead-letters, and takes a person's name.")

    async def on_cases(log: Log) -> object:
        scope = await scope_in(log, cases, common.since, common.until)
        if only_list:
            return await retrying.list_incomplete(log, common.store, scope)
        with Progress("Retried") as progress:
            return await retrying.retry(
                log, common.store, common.contract(), scope, progress.update
            )

    async def on_letters(log: Log) -> object:
        letters = chosen_letters(log, cases, Scope(since=common.since, until=common.until))
        if only_list:
            return await list_letters(log, letters)
        if owner:
            return await dismiss(log, letters, owner)
        return await resend(log, letters, common.mapping, common.contract, sinks)

    run = on_letters if of_letters else on_cases
    common.show(common.with_log(run, writing=not only_list))
