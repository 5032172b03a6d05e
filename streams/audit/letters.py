"""The dead letters that are still to be dealt with."""

from base64 import b64decode
from collections.abc import AsyncGenerator
from contextlib import closing

from ...schemas.records import DeadLetter
from ...schemas.topics import Topic
from ..log import Log
from .scratch import Shelf


async def open_letters(log: Log) -> AsyncGenerator[list[DeadLetter]]:
    """Each letter once, oldest first, unless it has been sent again."""
    with closing(Shelf(bool)) as met:
        async for entries in log.read(Topic.RESENDS):
            met.put((entry.record.letter_id, True) for entry in entries)
        async for entries in log.read(Topic.DEAD_LETTERS):
            letters = {entry.record.id: entry.record for entry in entries}
            known = met.get(letters)
            met.put((key, True) for key in letters)
            yield [letter for key, letter in letters.items() if key not in known]


def payload_of(letter: DeadLetter) -> bytes:
    return b64decode(letter.payload) if letter.encoding == "base64" else letter.payload.encode()
