import asyncio
import shlex

import click

from ...schemas.readers import Mapping
from ...streams.contract_files import load_contract
from ..options import Common, common_options
from ..terminal import print_json, say
from .grade import grade_files
from .init import STARTER


@click.command()
@click.option(
    "--kafka",
    "on_kafka",
    is_flag=True,
    help="Go through a real broker, started and removed for the purpose (Java and Maven).",
)
@common_options("judge", "store", "json", without="kafka")
def demo(on_kafka: bool, common: Common) -> None:
    """Grade the traffic of a support assistant that handles refunds.

    It uses checks alone and calls nobody. With --judge, two model judges take part, at
    OPENAI_BASE_URL with OPENAI_API_KEY.

    \b
    Example:
      vetoline demo --judge gpt-6-luna
    """
    variant = "" if common.judge else "-checks"
    contract = load_contract(
        STARTER / f"graders{variant}.yaml", STARTER / f"policy{variant}.json", common.judge
    )
    traffic = [STARTER / "traffic.jsonl"]
    if on_kafka:
        from ..kafka_demo import grade_on_local_kafka

        outcome = asyncio.run(grade_on_local_kafka(contract, traffic))
    else:
        outcome = asyncio.run(grade_files(contract, traffic, Mapping(), common.store, None))
    if common.json:
        print_json(outcome.as_json())
        return
    outcome.show()
    say("\nNext:")
    if not on_kafka:
        store = (
            ""
            if common.store.name == str(common.store) == ".vetoline"
            else f" --store {shlex.quote(str(common.store))}"
        )
        say(f"  vetoline explain leaked-key{store}    # a friendly answer, and why it failed")
        say(f"  vetoline console{store}    # review them in a browser")
    say("  vetoline init my-project    # these files, to make your own")
