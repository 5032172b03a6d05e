import sys
from contextlib import aclosing

import click
import msgspec

from ...review.feedback_route import update_feedback_route
from ...schemas.errors import UserError, did_you_mean, quoted
from ...schemas.topics import Topic
from ...streams import tailing
from ...streams.log import Log
from ..common import Common
from ..options import LOG, command, setting


@command(*LOG)
@click.argument("name", metavar="TOPIC")
@setting("--from-start", is_flag=True, help="Old records too.")
@setting(
    "--idle",
    type=click.FloatRange(0),
    metavar="SECONDS",
    help="End after so long a silence.  [default: follow until Ctrl-C]",
)
def tail(name: str, from_start: bool, idle: float | None, common: Common) -> None:
    """Print a topic's records as they are, one JSON line each.

    Nothing is masked here: outputs, cases and dead-letters hold raw text. On a store, it ends
    when the run has.

    \b
    Example:
      vetoline tail reviews --from-start --idle 5 --kafka 127.0.0.1:9092
    """
    name = name.removeprefix(f"{common.prefix}.")
    if name not in list(Topic):
        near = did_you_mean(name, Topic)
        raise UserError(f'There is no topic "{name}".{near} The topics are {quoted(Topic)}.')

    async def run(log: Log) -> None:
        if name == Topic.REVIEWS:
            await update_feedback_route(log, common.store)
        async with aclosing(tailing.tail(log, Topic(name), from_start, idle)) as batches:
            async for values in batches:
                sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(values))
                sys.stdout.buffer.flush()

    common.with_log(run)
