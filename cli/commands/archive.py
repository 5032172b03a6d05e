from pathlib import Path

import click

from ...audit import archiving
from ...reporting.terminal import Progress
from ...review.feedback_route import update_feedback_route
from ..common import Common
from ..options import LOG, PATH, command


@command(*LOG, "json")
@click.argument("folder", metavar="DIR", type=PATH)
def archive(folder: Path, common: Common) -> None:
    """Export the topics, or every run of a store, as Avro container files with a manifest.

    Run it again to add what is new. Every command that only reads takes DIR as its --store,
    and checks the files' digests first. DIR holds raw text, and is private to its owner.

    \b
    Example:
      vetoline archive audit-2026 && vetoline replay --store audit-2026
    """
    if not common.kafka:
        common.with_log(update_feedback_route, common.store)
    with Progress("Archived") as progress:
        done = common.with_log(archiving.archive, folder, progress.update, all_runs=True)
    common.show(done)
