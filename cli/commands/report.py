from ...quality.report.document import report_document
from ...quality.report.reading import read_report
from ..common import Common
from ..options import CANDIDATE, LOG, PAGES, command


@command(*CANDIDATE, *PAGES, *LOG, "json")
def report(common: Common) -> None:
    """Show rates by grader, clause and slice, what the judges cost, and what is waiting.

    It reads the latest run, or on Kafka all since the last change of policy, grader or freeze.
    It judges nothing and exits 0: "vetoline gate" says whether a release may go.

    \b
    Examples:
      vetoline report --html report.html
      vetoline report --kafka 127.0.0.1:9092 --slice language=fi --since 24h
    """
    common.protect()
    found = common.ask(read_report)
    common.show(found, report_document(found, common.candidate))
