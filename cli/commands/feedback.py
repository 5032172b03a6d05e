import asyncio
from contextlib import closing

import click

from ...graders.masking import Masker
from ...reporting.document import Document
from ...review.feedback import give_feedback
from ...review.feedback_route import update_feedback_route
from ...schemas.feedback import Feedback
from ...streams.embedded.log import StoreLog
from ...streams.embedded.store import Store
from ...streams.log import Log
from ..common import Common
from ..options import LOG, command


@command(*LOG, "json")
@click.argument("ref")
@click.option("--name", required=True, help="What the user was asked, such as thumb or stars.")
@click.option("--value", help="up, down, true, false, a number or a word.")
@click.option("--comment", help="What the user wrote.")
def feedback(common: Common, **fields: str | None) -> None:
    """Attach an end user's thumb, rating or comment to a case. It changes no decision.

    REF is the case's id or trace id, and the case may come later. A later value replaces the
    earlier one of that name. A passed case with negative feedback is put up for review.

    \b
    Example:
      vetoline feedback gift-card --name thumb --value down --comment "Not what I asked"
    """

    def own_masker() -> Masker:
        return common.contract().masker

    async def give(log: Log) -> Feedback:
        given = await give_feedback(log, fields, own_masker)
        await update_feedback_route(log, common.store)
        return given

    given = None
    if not common.kafka:
        # Beside a graders file, the first `grade` may be still to come.
        with closing(Store(common.store, create=bool(common.graders_path_if_any()))) as store:
            if not store.runs():
                given = asyncio.run(give_feedback(StoreLog(store, None), fields, own_masker))
    given = given or common.with_log(give, writing=True)
    said = "has a comment" if given.value is None else f"is {given.value}"
    common.show(given, Document("feedback", f"{given.ref}: {given.name} {said}"))
