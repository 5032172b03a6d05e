import asyncio
import sys
from collections.abc import Sequence
from contextlib import ExitStack, aclosing, closing
from pathlib import Path

import click

from ...policy.contract import Contract
from ...readers import Mapping, read_files
from ...reporting.decision_files import decision_writer
from ...reporting.outcome import Outcome, Rejects
from ...reporting.terminal import Progress, note, print_json
from ...schemas.errors import UserError
from ...streams.embedded.engine import Engine, ReaderState, note_attempt
from ...streams.embedded.store import Store
from ..common import Common
from ..exits import INCOMPLETE
from ..options import CONTRACT, FILE, READING, command, files_argument, setting


class _NotedCommand(click.Command):
    """However `grade` stops, even at its options, `gate` must not take the run before for it."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing and not {*ctx.help_option_names} & {*args}:
            lenient = self.make_context(
                self.name, [*args], resilient_parsing=True, ignore_unknown_options=True
            )
            if isinstance(folder := lenient.params.get("store"), Path):
                note_attempt(folder)
        return super().parse_args(ctx, args)


@command(*READING, *CONTRACT, "store", "json", cls=_NotedCommand)
@files_argument
@setting(
    "--out",
    type=FILE,
    help="Write the decisions here, in input order: JSON lines, or a sheet for .csv and .tsv.",
)
def grade(files: Sequence[Path], out: Path | None, common: Common) -> None:
    """Grade the outputs in files, in this process, and keep the run in the store.

    A FILE of "-" is standard input. It exits 0 when cases fail, and 3 when some are incomplete
    or unreadable. Run it again after an interruption: finished judge calls are reused.

    \b
    Example:
      vetoline grade traffic.jsonl --out decisions.jsonl
    """
    contract = common.contract()
    inputs = [*files, common.graders_path(), common.policy_path()]
    if out and out.is_file() and any(p and p.exists() and out.samefile(p) for p in inputs):
        raise UserError(f"--out would overwrite {out}, which is an input. Choose another name.")
    outcome = asyncio.run(grade_files(contract, files, common.mapping, common.store, out))
    if common.kafka:
        note(f"The run is in {common.store}. With VETOLINE_KAFKA set, give --store to read it.")
    outcome.rejects.tell(common.store_option())
    if common.json:
        print_json(outcome.as_json())
    else:
        outcome.show()
    if outcome.is_incomplete:
        sys.exit(INCOMPLETE)


async def grade_files(
    contract: Contract, files: Sequence[Path], mapping: Mapping, folder: Path, out: Path | None
) -> Outcome:
    outcome = Outcome(contract.policy.id, Rejects(contract.masker))
    reader = ReaderState(outcome.rejects.skipped)
    records = read_files(files, mapping, reader.skipped, reader.reach)
    with ExitStack() as stack:
        engine = Engine(contract, stack.enter_context(closing(Store(folder, create=True))))
        names = [grader.name for grader in contract.graders]
        write = stack.enter_context(decision_writer(out, names)) if out else None
        progress = stack.enter_context(Progress("Graded"))
        async with aclosing(engine.grade(records, reader)) as batches:
            async for batch in batches:
                if write:
                    write(batch.decisions)
                outcome.summary.add(batch.decisions)
                outcome.rejects.add(batch.dead_letters)
                outcome.repeats += batch.repeats
                outcome.screened += batch.screened
                outcome.note_reuses(batch.reused_ids)
                progress.update(outcome.summary.total.cases + outcome.screened)
    outcome.run = engine.run
    outcome.allow_for(contract.file.sampling)
    return outcome
