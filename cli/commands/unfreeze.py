import asyncio

import click

from ...quality.freezes import open_alerts
from ...quality.freezing import lift_freezes
from ...reporting.terminal import print_json, say
from ...schemas.alerts import Alert
from ..options.common import LOG, Common, common_options


@click.command()
@click.option("--owner", required=True, help="Who answers for it.")
@click.option("--reason", required=True, help="What was found, and why releases may go again.")
@common_options(*LOG, "json")
def unfreeze(owner: str, reason: str, common: Common) -> None:
    """Lift every freeze that stands. Who did it, and why, is logged on `alerts`.

    If an alert is still open, you accept what it found: it does not freeze the gate again, and a
    new model or veto rate becomes the normal one.

    \b
    Example:
      vetoline unfreeze --owner support-lead --reason "The judge is pinned to its old model"
    """

    async def run() -> tuple[list[Alert], list[Alert]]:
        async with common.log(writing=True) as log:
            still_open = await open_alerts(log)
            lifted = await lift_freezes(log, owner, reason)
            return lifted, [alert for alert in still_open if alert in lifted]

    lifted, still_open = asyncio.run(run())
    if common.json:
        print_json({"lifted": lifted, "still_open": still_open})
        return
    if not lifted:
        say("Nothing is frozen.")
    for alert in lifted:
        say(("Lifted", "bold"), f" {alert.kind} ({alert.subject}) of {alert.at}: {alert.message}")
        if alert in still_open:
            say(("  This alert had not ended. It will not freeze the gate again.", "yellow"))
