import asyncio
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ...readers import Mapping, read_files
from ...reporting.outcome import Outcome
from ...reporting.terminal import print_json, say
from ...schemas.topics import Topic
from ...streams.contract_files import load_contract
from ...streams.embedded.store import FILE_NAME, Store
from ..common import Common
from ..options import command
from .grade import grade_files
from .init import STARTER

if TYPE_CHECKING:
    from ...streams.kafka.log import KafkaLog


@command("judge", "store", "json", without="kafka")
@click.option(
    "--kafka",
    "on_kafka",
    is_flag=True,
    help="Go through a real broker, started and removed for the purpose (Java and Maven).",
)
@click.option("--console", is_flag=True, help="Then serve the review pages, until Ctrl-C.")
def demo(on_kafka: bool, console: bool, common: Common) -> None:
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

    async def with_broker(outcome: Outcome, log: "KafkaLog", folder: Path) -> None:
        _show(outcome, common, console, ["demo --kafka --console    # review them in a browser"])
        if console:
            from ...streams.opening import open_log
            from .console import serve_console

            there = replace(common, kafka=log.cluster.address, prefix="vetoline", store=folder)
            await serve_console(there, partial(open_log, log.cluster))

    if on_kafka:
        from ..kafka_demo import grade_on_local_kafka

        asyncio.run(grade_on_local_kafka(contract, traffic, with_broker))
        return
    if _holds_other_work(common.store, traffic):
        common = replace(common, store=common.store / "demo")
    outcome = asyncio.run(grade_files(contract, traffic, Mapping(), common.store, None))
    store = common.store_option()
    steps = [
        f"console{store}    # review them in a browser",
        f"explain leaked-key{store}    # a friendly answer, and why it failed",
    ]
    _show(outcome, common, console, steps)
    if console:
        from .console import serve_console

        asyncio.run(serve_console(common, common.log))


def _holds_other_work(folder: Path, traffic: list[Path]) -> bool:
    """Whether the latest run is the user's own. `gate` reads that run, so it must stay last."""
    if not (folder / FILE_NAME).exists():
        return False
    own = {case.id for case in read_files(traffic, Mapping())}
    with closing(Store(folder)) as store:
        return any(
            entry.record.id not in own
            for run in store.runs()[-1:]
            for entry in store.page(run.number, Topic.CASES, 0, len(own) + 1)
        )


def _show(outcome: Outcome, common: Common, console: bool, steps: list[str]) -> None:
    if common.json:
        print_json(outcome.as_json())
        return
    outcome.show()
    say("" if console else "\nNext:")
    for step in () if console else [*steps, "init my-project    # these files, to make your own"]:
        say(f"  vetoline {step}")
