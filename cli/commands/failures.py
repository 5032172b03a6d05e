import click

from ...analytics.candidate import Candidate
from ...quality.failures.document import failures_document
from ...quality.failures.reading import read_failures
from ...reporting.emit import Destination
from ...reporting.terminal import Progress
from ..options.candidates import candidate_options
from ..options.common import LOG, Common, common_options
from ..options.reports import finish, page_options


@click.command()
@candidate_options
@click.option("--embeddings", metavar="MODEL", help="Group reasons by meaning, in any language.")
@click.option("--titles", metavar="MODEL", help="Have this model write the modes' titles.")
@page_options
@common_options(*LOG, "json")
def failures(
    candidate: Candidate,
    destination: Destination,
    common: Common,
    embeddings: str | None,
    titles: str | None,
) -> None:
    """Group the failing cases by what went wrong, largest group first.

    A check's failures group by their evidence, and a judge's by the words of its reasons.
    It reads the cases that "report" counts, calls no model unless asked to, and exits 0.

    \b
    Example:
      vetoline failures --since 24h --html failures.html
    """
    destination.protect([common.graders_path_if_any(), common.policy_path()])
    with Progress("Read") as progress:
        found = common.with_log(
            lambda log: read_failures(
                log, common.store, candidate, progress.update, embeddings=embeddings, titles=titles
            )
        )
    finish(found, failures_document(found, candidate), destination)
