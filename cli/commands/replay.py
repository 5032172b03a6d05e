import asyncio
import sys
from collections import Counter
from contextlib import aclosing
from pathlib import Path

import click

from ...audit import replay as replaying
from ...audit.scope import Scope
from ...audit.shadowing import ShadowRun, differs
from ...policy.contract import ContractSpec
from ...reporting.terminal import Cell, Progress, note, print_json, say, styled, table
from ...reporting.wording import counted
from ...schemas.errors import UserError
from ...schemas.shadows import Shadow
from ...schemas.times import Timestamp
from ...streams.contract_files import shadow_contract
from ...streams.log import Log
from ..exits import DOES_NOT_HOLD, INCOMPLETE
from ..options.common import LOG, Common, common_options
from ..options.scoping import scope_in, scope_options
from ..signals import stop_event

_SHOWN_MAX = 20
_PROBLEMS = {
    "differs": "its grades give another {fields}",
    "absent": "its grades give a decision that the log lacks",
    "no_cause": "no logged grades give this decision",
    "policy_altered": "its logged policy does not have its digest",
    "policy_absent": "its policy is not in the log",
}


@click.command()
@scope_options
@click.option("--all-runs", is_flag=True, help="Every run of the store.")
# Never from the environment or by default: that would turn a proof into a shadow run unasked.
@click.option(
    "--policy",
    "shadowed",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Record what this policy would have decided, on shadows.",
)
@click.option("--follow", is_flag=True, help="With --policy: go on until stopped.")
@common_options(*LOG, "json", without="policy")
def replay(
    cases: tuple[str, ...],
    since: Timestamp | None,
    until: Timestamp | None,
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

    async def run() -> None:
        is_writing = bool(shadowed and common.kafka)
        async with common.log(all_runs=all_runs, writing=is_writing) as log:
            scope = await scope_in(log, cases, since, until)
            if shadowed:
                await _shadow(
                    log,
                    await shadow_contract(log, shadowed, common.graders, common.judge),
                    scope,
                    follow,
                    common,
                )
            else:
                await _prove(log, scope, common)

    asyncio.run(run())


async def _prove(log: Log, scope: Scope, common: Common) -> None:
    with Progress("Read") as progress:
        result = await replaying.replay(log, scope, progress.update)
    if common.json:
        print_json(result)
    else:
        _show_proof(result)
    if result.differences:
        sys.exit(DOES_NOT_HOLD)
    if result.out_of_reach and not result.checked:
        sys.exit(INCOMPLETE)


def _show_proof(result: replaying.Replay) -> None:
    checked = f"Checked {counted(result.checked, 'decision')}: "
    if result.differences:
        say(checked, (f"{counted(len(result.differences), 'difference')}.", "bold red"))
    elif result.checked:
        say(checked, ("the log gives the same again.", "green"))
    else:
        say("There is no decision to check.")
    if result.pending:
        say(f"{counted(result.pending, 'case')} still to be decided.")
    if result.removed:
        gone = ", ".join(f"{counted(n, 'record')} of {t}" for t, n in result.removed.items())
        say(f"Retention has removed {gone}.")
        say(f"That puts {counted(result.out_of_reach, 'more decision')} out of reach.")
    if result.differences:
        table(
            ["Case", ">Revision", "Logged", "Replayed", "Problem"],
            (
                [
                    one.case_id,
                    str(one.revision),
                    styled(one.was or "-"),
                    styled(one.now or "-"),
                    _PROBLEMS[one.kind].format(fields=", ".join(one.fields)),
                ]
                for one in result.differences[:_SHOWN_MAX]
            ),
        )
        _say_rest(len(result.differences))


async def _shadow(
    log: Log, contract: ContractSpec, scope: Scope, follow: bool, common: Common
) -> None:
    if follow and log.is_archive:
        raise UserError("An archive does not grow, so leave out --follow.")
    stop = stop_event() if follow else asyncio.Event()
    if follow:
        note(f"Shadowing {contract.policy.id}. Stop it with Ctrl-C.")
    run = ShadowRun()
    async with aclosing(run.run(log, contract, scope, follow=follow)) as batches:
        async for shadows in batches:
            for shadow in filter(differs, shadows) if follow and not common.json else ():
                was, now = _outcomes(shadow)
                say(shadow.case_id, ": ", was, " → ", now, f" ({_because(shadow)})")
            if stop.is_set():
                break
    for grader, count in run.other_versions.items():
        note(f"{grader}: {counted(count, 'grade')} of another version stood in for this one.")
    if common.json:
        summary = {"checked": run.checked, "differences": list(run.differences.values())}
        print_json({**summary, "policy": contract.policy.ref, "recorded": run.recorded})
    else:
        _show_shadows(run, contract, log)


def _show_shadows(run: ShadowRun, contract: ContractSpec, log: Log) -> None:
    shadows = list(run.differences.values())
    changed = f"{len(shadows):,} of {counted(run.checked, 'case')}"
    say((contract.policy.id, "bold"), f" would have decided {changed} otherwise.")
    if log.is_archive:
        say("An archive is only read, so this is not recorded.")
    else:
        say(f"Added {counted(run.recorded, 'record')} to shadows. Nothing was routed.")
    if shadows:
        moves = Counter((*_outcomes(shadow), _because(shadow)) for shadow in shadows)
        examples = {(*_outcomes(one), _because(one)): one.case_id for one in reversed(shadows)}
        table(
            ["Was", "Would be", "Reason", ">Cases", "Example"],
            ([*move, f"{count:,}", examples[move]] for move, count in moves.most_common()),
        )


def _outcomes(shadow: Shadow) -> tuple[Cell, Cell]:
    was, now = (
        (f"{disposition}, vetoed", "red") if vetoed else styled(disposition)
        for disposition, vetoed in ((shadow.was, shadow.was_vetoed), (shadow.now, shadow.vetoed))
    )
    return was, now


def _because(shadow: Shadow) -> str:
    reason = shadow.reasons[0]
    return f"{reason.grader}: {reason.code}" if reason.grader else reason.code


def _say_rest(count: int) -> None:
    if count > _SHOWN_MAX:
        say(f"\n{count - _SHOWN_MAX:,} more are listed with --json.")
