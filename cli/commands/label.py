import click

from ...reporting.document import Document
from ...review.labelling import label_case
from ...schemas.labels import DISPOSITION, MARKED_AS
from ..common import Common
from ..options import LOG, command


@command(*LOG, "json")
@click.argument("case")
@click.option("--as", "label", required=True, type=click.Choice(["pass", "fail"]))
@click.option("--by", required=True, metavar="NAME", help="Whose verdict it is.")
@click.option(
    "--criterion",
    default=DISPOSITION,
    metavar="NAME",
    help='A grader, or "disposition" for the case as a whole.',
)
@click.option("--rationale", default="", show_default=False, help="Why.")
@click.option(
    "--mark",
    type=click.Choice(list(MARKED_AS)),
    help="A failed output that was good, or a passed one that was bad.",
)
def label(case: str, common: Common, **fields: str | None) -> None:
    """Record a person's verdict on a case, to test the graders against. It changes no decision.

    CASE is its id or its key. The same person's later label corrects the earlier one, and both
    stay in the log.

    \b
    Example:
      vetoline label leaked-key --criterion secret_scan --as fail --by support-lead
    """
    decision, given = common.with_log(label_case, case, fields, writing=True)
    verdict = f"{given.criterion} is {given.label}, by {given.by}"
    common.show(given, Document("label", f"{decision.case_id}: {verdict}"))
