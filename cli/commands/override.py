import click

from ...reporting.document import Document
from ...review.overrides import override_case
from ..common import Common
from ..options import LOG, Moment, command


@command(*LOG, "json")
@click.argument("case")
@click.option("--to", required=True, type=click.Choice(["pass", "fail", "review"]))
@click.option("--owner", required=True, help="Who answers for it.")
@click.option("--reason", required=True, help="Why the policy's disposition should not stand.")
@click.option("--evidence", required=True, help="What shows it: a ticket, a link, a quotation.")
@click.option(
    "--expires",
    "expires_at",
    metavar="WHEN",
    type=Moment(ahead=True),
    help="A span (12h, 7d) or an ISO 8601 time, in UTC unless it names a zone.",
)
def override(case: str, common: Common, **fields: str | None) -> None:
    """Give a case a new revision, with a person's disposition in place of the policy's.

    CASE is its id or its key. It may also be the id of the decision that you looked at, and
    then the override is refused if the case has changed since.

    \b
    Example:
      vetoline override leaked-key --to pass --owner security \\
        --reason "A revoked test key" --evidence SEC-142 --expires 7d
    """
    was, now = common.with_log(override_case, case, fields, writing=True)
    change = f"{now.disposition} at revision {now.revision} (was {was.disposition})"
    if now.override and now.override.expires_at:
        change += f", until {now.override.expires_at}"
    common.show(now, Document("override", f"{now.case_id}: {change}"))
