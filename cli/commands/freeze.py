import click

from ...quality.freezing import freeze_document, set_freeze
from ..common import Common
from ..options import LOG, command


@command(*LOG, "json")
@click.option("--owner", required=True, help="Who answers for it.")
@click.option("--reason", required=True, help="Why no release should go.")
def freeze(owner: str, reason: str, common: Common) -> None:
    """Shut the gate until a person lifts the freeze. Grading goes on.

    It is logged on `alerts`, and outlasts restarts and new runs.

    \b
    Example:
      vetoline freeze --owner support-lead --reason "The judge's provider has an incident"
    """
    alert = common.with_log(set_freeze, owner, reason, writing=True)
    common.show(alert, freeze_document(alert))
