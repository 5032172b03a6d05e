import click

from ...quality.freezing import lift_freezes, lifting_document
from ..common import Common
from ..options import LOG, command


@command(*LOG, "json")
@click.option("--owner", required=True, help="Who answers for it.")
@click.option("--reason", required=True, help="What was found, and why releases may go again.")
def unfreeze(owner: str, reason: str, common: Common) -> None:
    """Lift every freeze that stands. Who did it, and why, is logged on `alerts`.

    If an alert is still open, you accept what it found: it does not freeze the gate again, and a
    new model or veto rate becomes the normal one.

    \b
    Example:
      vetoline unfreeze --owner support-lead --reason "The judge is pinned to its old model"
    """
    done = common.with_log(lift_freezes, owner, reason, writing=True)
    common.show(done, lifting_document(done))
