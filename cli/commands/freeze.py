import click

from ...quality.freezing import freeze_document, set_freeze
from ...reporting.emit import Destination, emit
from ..options.common import LOG, Common, common_options


@click.command()
@click.option("--owner", required=True, help="Who answers for it.")
@click.option("--reason", required=True, help="Why no release should go.")
@common_options(*LOG, "json")
def freeze(owner: str, reason: str, common: Common) -> None:
    """Shut the gate until a person lifts the freeze. Grading goes on.

    It is logged on `alerts`, and outlasts restarts and new runs.

    \b
    Example:
      vetoline freeze --owner support-lead --reason "The judge's provider has an incident"
    """
    alert = common.with_log(lambda log: set_freeze(log, owner, reason), writing=True)
    emit(alert, freeze_document(alert), Destination(common.json))
