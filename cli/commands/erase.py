from functools import partial
from typing import get_args

import click

from ...audit.erase import erasing
from ...audit.erase.finding import Subject
from ...reporting.terminal import note
from ...schemas.erasures import SubjectKind
from ...schemas.errors import UserError
from ..common import Common
from ..options import LOG, command


@command(*LOG, "json")
@click.option("--user", metavar="U", help="Every case with this source.user_id.")
@click.option("--conversation", metavar="C", help="Every case of this conversation.")
@click.option("--case", metavar="ID", help="Every case with this id or key.")
@click.option("--by", required=True, metavar="WHO", help="Who answers for it.")
@click.option("--reason", required=True, help="Why, such as the number of the request.")
@click.option("--dry-run", is_flag=True, help="Only say how many cases there are.")
def erase(by: str, reason: str, dry_run: bool, common: Common, **names: str | None) -> None:
    """Remove one person's text from every run of a store, from an archive, or from Kafka.

    Dispositions and counts stay. It cannot be undone, and can be run again if it is killed.
    On Kafka it hides the text at once, and exits 3 if a topic would keep the bytes for ever.

    \b
    Example:
      vetoline erase --user u-1042 --by privacy-desk --reason "Request 311"
    """
    subjects = [
        Subject(kind, name) for kind in get_args(SubjectKind) if (name := names[kind]) is not None
    ]
    if len(subjects) != 1:
        raise UserError("Give exactly one of --user, --conversation and --case.")
    work = partial(erasing.erase, dry_run=dry_run, on_found=lambda one: note(f"Found {one.found}."))
    # An archive is amended, which no other command may do.
    opening = {"all_runs": True, "writing": bool(common.kafka) and not dry_run}
    common.show(common.with_log(work, common.store, subjects[0], by, reason, **opening))
