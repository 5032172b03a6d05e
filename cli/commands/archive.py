from pathlib import Path

import click

from ...audit import archiving
from ...reporting.terminal import Progress
from ...review.feedback_route import update_feedback_route
from ..options.common import LOG, Common, common_options
from ..options.reports import show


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
    if not common.kafka:
        common.with_log(lambda log: update_feedback_route(log, common.store))
    with Progress("Archived") as progress:
        done = common.with_log(
            lambda log: archiving.archive(log, folder, progress.update), all_runs=True
        )
    show(done, common.json)
