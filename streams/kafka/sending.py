"""Puts what a reader has made of a file or request on Kafka."""

from collections.abc import Sequence

from ...schemas import jsontext
from ...schemas.cases import as_output
from ...schemas.records import Case, DeadLetter
from ...schemas.topics import Topic
from .publisher import Message, Publisher


async def send_records(publisher: Publisher, records: Sequence[Case | DeadLetter]) -> None:
    await publisher.send(Topic.OUTPUTS, [output_message(r) for r in records if isinstance(r, Case)])
    await publisher.publish(Topic.DEAD_LETTERS, [r for r in records if isinstance(r, DeadLetter)])


def output_message(case: Case) -> Message:
    return Message(case.case_key, jsontext.dumps(as_output(case)))
