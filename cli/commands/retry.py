import asyncio
import sys
from collections import Counter
from collections.abc import AsyncGenerator
from dataclasses import replace
from pathlib import Path

import click

from ...audit import retrying
from ...audit.letters import dismiss, open_letters
from ...audit.resending import resend
from ...audit.scope import Scope
from ...graders.loading import logged_masker
from ...graders.masking import Masker
from ...readers import Mapping
from ...reporting.terminal import Progress, note, print_json, say, styled, table
from ...reporting.wording import counted
from ...schemas.errors import UserError
from ...schemas.records import DISPOSITIONS, DeadLetter
from ...schemas.requests import signature
from ...schemas.times import Timestamp
from ...schemas.topics import Topic
from ...streams.log import Log, records_of
from ..exits import INCOMPLETE
from ..options.common import CONTRACT, LOG, Common, common_options
from ..options.reading import mapping_options
from ..options.scoping import scope_in, scope_options

_SHOWN_MAX = 50
_ID_CHARS = 12


@click.command()
@scope_options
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
@mapping_options
@click.option(
    "--sinks",
    type=click.Path(path_type=Path),
    metavar="FILE",
    envvar="VETOLINE_SINKS",
    help="For the dead letters that a sink refused.",
)
@common_options(*CONTRACT, *LOG, "json")
def retry(
    cases: tuple[str, ...],
    since: Timestamp | None,
    until: Timestamp | None,
    of_letters: bool,
    only_list: bool,
    owner: str | None,
    mapping: Mapping,
    sinks: Path | None,
    common: Common,
) -> None:
    """Grade incomplete cases again, calling only the graders that are missing.

    Each gets a new revision under its own policy. On Kafka the workers make it, after this
    command has ended. It exits 3 if something is left that it could not mend.

    \b
    Examples:
      vetoline retry --since 6h
      vetoline retry --dead-letters --list
      vetoline retry --dead-letters --map output=answer.text
    """
    if owner is not None and not (of_letters and owner.strip()):
        raise UserError("--dismiss-as goes with --dead-letters, and takes a person's name.")

    async def run() -> bool:
        async with common.log(writing=not only_list) as log:
            scope = await scope_in(log, () if of_letters else cases, since, until)
            if not of_letters:
                return await (_list_cases if only_list else _retry)(log, scope, common)
            masker = logged_masker(await records_of(log, Topic.POLICIES))
            letters = _letters(log, cases, scope)
            if only_list:
                return await _list_letters(letters, masker, common)
            if owner:
                return await _dismiss(log, letters, signature(owner, masker.value), common)
            return await _resend(log, letters, mapping, sinks, masker, common)

    if not asyncio.run(run()):
        sys.exit(INCOMPLETE)


async def _retry(log: Log, scope: Scope, common: Common) -> bool:
    with Progress("Retried") as progress:
        done = await retrying.retry(log, common.contract(), scope, progress.update)
    if done.erred_again:
        note(
            f"A check erred again on {counted(done.erred_again, 'case')}; --list shows which. "
            "Mend the check, or else override the case."
        )
    if done.other_graders:
        note(
            f"{counted(done.other_graders, 'case')} had other graders than these. "
            "Name the files of that time with --graders and --policy."
        )
    if done.out_of_reach:
        note(f"Retention has put {counted(done.out_of_reach, 'case')} out of reach.")
    if common.json:
        print_json(done)
    elif not done.incomplete:
        say("No case is incomplete.")
    else:
        say(f"Retried {done.retried:,} of {counted(done.incomplete, 'incomplete case')}.")
        _show_outcome(log, done.retried, done.dispositions)
    return done.retried == done.incomplete and not done.dispositions["incomplete"]


async def _list_cases(log: Log, scope: Scope, common: Common) -> bool:
    rows = [
        {
            "case_id": one.case_id,
            "case_key": one.case_key,
            "decided_at": one.decided_at,
            "missing": {
                g.grader: g.evidence.get("code") for g in one.grades if g.status == "error"
            },
        }
        async for decisions in retrying.incomplete_decisions(log, scope)
        for one in decisions
    ]
    if common.json:
        print_json({"incomplete": rows})
    else:
        shown = [
            [
                r["case_id"],
                r["decided_at"],
                ", ".join(f"{n} ({c})" for n, c in r["missing"].items()),
            ]
            for r in rows
        ]
        _show_list("incomplete case", ["Case", "Decided", "Missing"], shown)
    return True


async def _letters(
    log: Log, ids: tuple[str, ...], scope: Scope
) -> AsyncGenerator[list[DeadLetter]]:
    if unmet := set(ids):
        async for letters in open_letters(log):
            unmet = {one for one in unmet if not any(x.id.startswith(one) for x in letters)}
    if unmet:
        raise UserError(f'No dead letter is open under the id "{min(unmet)}". See --list.')
    async for letters in open_letters(log):
        yield [one for one in letters if one.id.startswith(ids or "") and scope.has_time(one.at)]


async def _list_letters(
    letters: AsyncGenerator[list[DeadLetter]], masker: Masker, common: Common
) -> bool:
    keys = ("at", "stage", "cause", "position", "message")
    rows = [
        {"id": letter.id, **masker.value({key: getattr(letter, key) for key in keys})}
        async for some in letters
        for letter in some
    ]
    if common.json:
        print_json({"dead_letters": rows})
    else:
        shown = [[r["id"][:_ID_CHARS], r["stage"], r["position"], r["message"]] for r in rows]
        _show_list("dead letter", ["Id", "Stage", "From", "Problem"], shown)
    return True


async def _dismiss(
    log: Log, letters: AsyncGenerator[list[DeadLetter]], owner: str, common: Common
) -> bool:
    count = await dismiss(log, letters, owner)
    if common.json:
        print_json({"dismissed": count})
    else:
        say(f"Dismissed {counted(count, 'dead letter')}.")
    return True


async def _resend(
    log: Log,
    letters: AsyncGenerator[list[DeadLetter]],
    mapping: Mapping,
    sinks_file: Path | None,
    masker: Masker,
    common: Common,
) -> bool:
    sinks = []
    if sinks_file and common.kafka:
        from ...review.sinks.loading import load_sinks

        sinks = load_sinks(sinks_file)
    done = await resend(log, letters, mapping, common.contract, sinks)
    done = replace(done, examples=masker.value(done.examples))
    if done.left:
        note(f"{counted(done.left, 'dead letter')} cannot be sent again:")
        for example in done.examples:
            note(f"  {example}")
        note("Mend them at their source, and close them with --dismiss-as OWNER.")
    if common.json:
        print_json(done)
    else:
        say(f"Sent {counted(done.sent, 'dead letter')} again, with {counted(done.cases, 'case')}.")
        _show_outcome(log, done.cases, done.dispositions)
    return not done.left and not done.dispositions["incomplete"]


def _show_outcome(log: Log, cases: int, dispositions: Counter[str]) -> None:
    if cases and log.host == "kafka":
        say("The workers decide them. To see that: vetoline tail dispositions")
    elif cases:
        rows = ([styled(one), f"{dispositions[one]:,}"] for one in DISPOSITIONS)
        table(["Now", ">Cases"], rows)


def _show_list(noun: str, headers: list[str], rows: list[list[str]]) -> None:
    rest = f" These are the first {_SHOWN_MAX}; --json has all." if len(rows) > _SHOWN_MAX else ""
    say(f"{counted(len(rows), noun)}.{rest}")
    if rows:
        table(headers, rows[:_SHOWN_MAX])
