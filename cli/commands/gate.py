from collections.abc import Sequence

import click

from ...analytics.candidate import Candidate
from ...quality.gate.document import gate_document, gate_result
from ...quality.gate.gating import GateQuestion, assess
from ...reporting.emit import Destination
from ...reporting.terminal import Progress
from ..options.candidates import candidate_options
from ..options.common import CONTRACT, LOG, Common, common_options
from ..options.reports import finish, report_options


@click.command()
@candidate_options
@click.option(
    "--each",
    multiple=True,
    metavar="NAME",
    help="Every value of this slice must also clear the gate by itself.",
)
@report_options
@common_options(*CONTRACT, *LOG, "json")
def gate(
    candidate: Candidate, each: Sequence[str], destination: Destination, common: Common
) -> None:
    """Say whether a release may go: exit 0 if the gate is open, and 1 if it is shut.

    Its limits are the policy's "gate". It reads the latest run, or on Kafka all under the
    current policy, and calls no judge. Ask as often as you like: the bound stays valid.

    \b
    Examples:
      vetoline gate --each language --markdown gate.md
      vetoline gate --kafka 127.0.0.1:9092 --slice prompt=v8 --until 5m
    """
    graders, policy = common.graders_path_if_any(), common.policy_path()
    destination.protect([graders, policy])
    asked = GateQuestion(
        candidate, each, graders, policy, common.judge, common.run is None, not common.policy
    )
    with Progress("Read") as progress:
        found = common.with_log(lambda log: assess(log, common.store, asked, progress.update))
    finish(gate_result(found), gate_document(found), destination)
