import asyncio

import click

from ...quality.freezing import set_freeze
from ...reporting.terminal import print_json, say
from ...schemas.alerts import Alert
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

    async def run() -> Alert:
        async with common.log(writing=True) as log:
            return await set_freeze(log, owner, reason)

    alert = asyncio.run(run())
    if common.json:
        print_json(alert)
    else:
        say(("Frozen", "bold"), f' by {alert.owner}. The gate is shut until "vetoline unfreeze".')
