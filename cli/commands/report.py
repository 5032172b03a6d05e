import asyncio
from collections.abc import Sequence
from pathlib import Path

import click

from ...console.standing import standing_of
from ...quality.candidate import Candidate
from ...schemas.labels import Label
from ...schemas.records import Decision
from ...streams.surveying import Survey, read_survey
from ..candidates import candidate_options, described
from ..options import LOG, Common, common_options
from ..reporting import ReportFiles
from ..survey_json import survey_json
from ..survey_report import survey_report

_FILE = click.Path(path_type=Path, dir_okay=False)


@click.command()
@candidate_options
@click.option("--markdown", type=_FILE, help="Also write Markdown.")
@click.option("--html", type=_FILE, help="Also write one self-contained page, with plots.")
@common_options(*LOG, "json")
def report(candidate: Candidate, common: Common, **files: Path | None) -> None:
    """Show rates by grader, clause and slice, what the judges cost, and what is waiting.

    It reads the latest run, or on Kafka all since the last change of policy, grader or freeze.
    It judges nothing and exits 0: "vetoline gate" says whether a release may go.

    \b
    Examples:
      vetoline report --html report.html
      vetoline report --kafka 127.0.0.1:9092 --slice language=fi --since 24h
    """
    reports = ReportFiles({name: path for name, path in files.items() if path})
    reports.protect([common.graders_path_if_any(), common.policy_path()])
    survey, run = asyncio.run(_read(candidate, common))
    found = survey_json(survey, run)
    reports.finish(survey_report(found, described(candidate)), found if common.json else None)


async def _read(candidate: Candidate, common: Common) -> tuple[Survey, int | None]:
    async with common.log() as log:
        return await read_survey(log, candidate, _queues_of), getattr(log, "run", None)


def _queues_of(decision: Decision, labels: Sequence[Label]) -> list[str]:
    """As the console has them."""
    return [place.route for place in standing_of(decision, None, labels).queues]
