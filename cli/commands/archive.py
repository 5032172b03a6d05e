import asyncio
import sys
from pathlib import Path

import click

from ...audit import archiving
from ...reporting.terminal import Progress, note, print_json, say, table
from ...reporting.wording import counted
from ..exits import INCOMPLETE
from ..options.common import LOG, Common, common_options


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@common_options(*LOG, "json")
def archive(folder: Path, common: Common) -> None:
    """Export the topics, or every run of a store, as Avro container files with a manifest.

    Run it again to add what is new. Every command that only reads takes DIR as its --store,
    and checks the files' digests first. DIR holds raw text, and is private to its owner.

    \b
    Example:
      vetoline archive audit-2026 && vetoline replay --store audit-2026
    """
    done = asyncio.run(_archive(folder, common))
    for topic, count in done.removed.items():
        note(f"Retention took {counted(count, 'record')} of {topic} before this run.")
    for topic, count in done.unreadable.items():
        note(f"Left out {counted(count, 'record')} of {topic} that this release cannot read.")
    if common.json:
        print_json(done)
    elif not done.files:
        say(f"{folder} is whole and up to date.")
    else:
        say(f"Added {counted(done.added.total(), 'record')} to {folder}.")
        table(["Topic", ">Records"], ([t, f"{n:,}"] for t, n in sorted(done.added.items())))
        say((f"\nThe manifest's digest is {done.digest}.", "dim"))
    if done.unreadable:
        sys.exit(INCOMPLETE)


async def _archive(folder: Path, common: Common) -> archiving.Archived:
    async with common.log(all_runs=True) as log:
        with Progress("Archived") as progress:
            return await archiving.archive(log, folder, progress.update)
