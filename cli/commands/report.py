import click

from ...analytics.candidate import Candidate
from ...quality.report.document import report_document
from ...quality.report.reading import read_report
from ...reporting.emit import Destination
from ...reporting.terminal import Progress
from ..options.candidates import candidate_options
from ..options.common import LOG, Common, common_options
from ..options.reports import finish, page_options


@click.command()
@candidate_options
@page_options
@common_options(*LOG, "json")
def report(candidate: Candidate, destination: Destination, common: Common) -> None:
    """Show rates by grader, clause and slice, what the judges cost, and what is waiting.

    It reads the latest run, or on Kafka all since the last change of policy, grader or freeze.
    It judges nothing and exits 0: "vetoline gate" says whether a release may go.

    \b
    Examples:
      vetoline report --html report.html
      vetoline report --kafka 127.0.0.1:9092 --slice language=fi --since 24h
    """
    destination.protect([common.graders_path_if_any(), common.policy_path()])
    with Progress("Read") as progress:
        found = common.with_log(
            lambda log: read_report(log, common.store, candidate, progress.update)
        )
    finish(found, report_document(found, candidate), destination)
