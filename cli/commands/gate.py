from collections.abc import Sequence

import click

from ...quality.gate.document import gate_document, gate_result
from ...quality.gate.evidence import GateQuestion
from ...quality.gate.gating import assess
from ...reporting.terminal import Progress
from ..common import Common
from ..options import CANDIDATE, CONTRACT, LOG, REPORTS, command


@command(*CANDIDATE, *REPORTS, *CONTRACT, *LOG, "json")
@click.option(
    "--each",
    multiple=True,
    metavar="NAME",
    help="Every value of this slice must also clear the gate by itself.",
)
def gate(each: Sequence[str], common: Common) -> None:
    """Say whether a release may go: exit 0 if the gate is open, and 1 if it is shut.

    Its limits are the policy's "gate". It reads the latest run, or on Kafka all under the
    current policy, and calls no judge. Ask as often as you like: the bound stays valid.

    \b
    Examples:
      vetoline gate --each language --markdown gate.md
      vetoline gate --kafka 127.0.0.1:9092 --slice prompt=v8 --until 5m
    """
    common.protect()
    with Progress("Read") as progress:
        found = common.with_log(assess, common.store, gate_question(common, each), progress.update)
    common.show(gate_result(found), gate_document(found))


def gate_question(common: Common, each: Sequence[str] = ()) -> GateQuestion:
    files, is_latest = (common.graders_path_if_any(), common.policy_path()), common.run is None
    return GateQuestion(common.candidate, each, *files, common.judge, is_latest, not common.policy)
