from pathlib import Path

import click

from ...audit import replay as replaying
from ...audit.scope import scope_in
from ...audit.shadowing import ShadowRun, change_in, shadow_run
from ...reporting.terminal import Progress, note, say
from ...schemas.errors import UserError
from ...schemas.shadows import Shadow
from ...streams.contract_files import shadow_contract
from ...streams.log import Log
from ..common import Common
from ..options import LOG, PATH, TIMES, command
from ..signals import stop_event


@command(*TIMES, *LOG, "json", without="policy")
@click.argument("cases", nargs=-1, metavar="[CASE]...")
@click.option("--all-runs", is_flag=True, help="Every run of the store.")
# Never from the environment or by default: that would turn a proof into a shadow run unasked.
@click.option(
    "--policy",
    "shadowed",
    type=PATH,
    metavar="FILE",
    help="Record what this policy would have decided, on shadows.",
)
@click.option("--follow", is_flag=True, help="With --policy: go on until stopped.")
def replay(
    cases: tuple[str, ...],
    all_runs: bool,
    shadowed: Path | None,
    follow: bool,
    common: Common,
) -> None:
    """Decide again from the logged grades and policies, and exit 1 if the log disagrees.

    It calls no judge and writes nothing. With no CASE and no times, it checks everything.

    With --policy it is a shadow run, which routes nothing and exits 0 whatever differs. That
    policy is checked against the logged graders, or against those in --graders FILE.

    \b
    Examples:
      vetoline replay --since 24h
      vetoline replay --policy stricter.json --follow --kafka 127.0.0.1:9092
    """
    if follow and not shadowed:
        raise UserError("--follow is for a shadow run. Name its policy with --policy FILE.")

    async def run(log: Log) -> replaying.Replay | ShadowRun:
        scope = await scope_in(log, cases, common.since, common.until)
        if not shadowed:
            with Progress("Read") as progress:
                return await replaying.replay(log, scope, progress.update)
        contract = await shadow_contract(log, shadowed, common.graders, common.judge)
        if not follow:
            return await shadow_run(log, contract, scope)
        stop = stop_event()
        note(f"Shadowing {contract.policy.id}. Stop it with Ctrl-C.")
        return await shadow_run(log, contract, scope, follow_until=stop, on_difference=tell)

    def tell(shadow: Shadow) -> None:
        if not common.json:
            was, now, why = change_in(shadow)
            say(f"{shadow.case_id}: {was} → {now} ({why})")

    is_writing = bool(shadowed and common.kafka)
    common.show(common.with_log(run, all_runs=all_runs, writing=is_writing))
