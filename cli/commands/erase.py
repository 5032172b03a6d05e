import click

from ...audit.erase import erasing
from ...audit.erase.finding import Subject
from ...reporting.terminal import note
from ...schemas.erasures import SubjectKind
from ...schemas.errors import UserError
from ..options.common import LOG, Common, common_options
from ..options.reports import show


@click.command()
@click.option("--user", metavar="U", help="Every case with this source.user_id.")
@click.option("--conversation", metavar="C", help="Every case of this conversation.")
@click.option("--case", metavar="ID", help="Every case with this id or key.")
@click.option("--by", required=True, metavar="WHO", help="Who answers for it.")
@click.option("--reason", required=True, help="Why, such as the number of the request.")
@click.option("--dry-run", is_flag=True, help="Only say how many cases there are.")
@common_options(*LOG, "json")
def erase(
    user: str | None,
    conversation: str | None,
    case: str | None,
    by: str,
    reason: str,
    dry_run: bool,
    common: Common,
) -> None:
    """Remove one person's text from every run of a store, from an archive, or from Kafka.

    Dispositions and counts stay. It cannot be undone, and can be run again if it is killed.
    On Kafka it hides the text at once, and exits 3 if a topic would keep the bytes for ever.

    \b
    Example:
      vetoline erase --user u-1042 --by privacy-desk --reason "Request 311"
    """
    names: dict[SubjectKind, str | None] = {
        "user": user,
        "conversation": conversation,
        "case": case,
    }
    subjects = [Subject(kind, name) for kind, name in names.items() if name is not None]
    if len(subjects) != 1:
        raise UserError("Give exactly one of --user, --conversation and --case.")
    done = common.with_log(
        lambda log: erasing.erase(
            log,
            common.store,
            subjects[0],
            by,
            reason,
            dry_run=dry_run,
            on_found=lambda result: note(f"Found {result.found}."),
        ),
        all_runs=True,
        # An archive is amended, which no other command may do.
        writing=bool(common.kafka) and not dry_run,
    )
    show(done, common.json)
