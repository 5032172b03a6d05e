import re
from functools import partial

import click

from ...audit.retention import FOREVER, set_retention
from ...reporting.terminal import note
from ...schemas.errors import UserError
from ...schemas.times import UNITS_S
from ..common import Common
from ..options import KAFKA, command


@command("store", *KAFKA, "json")
@click.argument("span")
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def retention(span: str, dry_run: bool, common: Common) -> None:
    """Keep cases for SPAN, such as 30d or 12h: set every topic, or prune a store's old runs.

    Policies, freezes, labels and erasures stay. What has gone cannot be brought back, so archive
    first if you need the history. On Kafka, the SPAN "forever" stops the removals.

    \b
    Example:
      vetoline retention 30d --dry-run
    """
    if common.run is not None:
        raise UserError("retention is about every run of a store. Leave out --run.")
    given = re.fullmatch(r"([1-9][0-9]{0,8})([smhd])", span)
    if not given and span != "forever":
        raise UserError('Give a span above zero, such as 30d or 12h, or "forever".')
    if given and given[2] == "m":
        raise UserError(
            f'"{span}" could be months or minutes, and what goes cannot be brought back. '
            f"Write {int(given[1]) * 30}d or {int(given[1]) * 60}s."
        )
    keep_ms = int(given[1]) * UNITS_S[given[2]] * 1000 if given else FOREVER
    work = partial(set_retention, dry_run=dry_run, on_plan=lambda plan: note(f"{plan.expired}."))
    is_writing = bool(common.kafka) and not dry_run
    common.show(common.with_log(work, common.store, keep_ms, all_runs=True, writing=is_writing))
