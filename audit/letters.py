"""The dead letters that are still to be dealt with."""

from base64 import b64decode
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import closing

from ..schemas import times
from ..schemas.records import DeadLetter
from ..schemas.resends import Resend
from ..schemas.topics import Topic
from ..streams.log import Log
from ..streams.scratch import Shelf
from .writing import appender


async def open_letters(log: Log) -> AsyncGenerator[list[DeadLetter]]:
    """Each letter once, oldest first, unless it has been sent again or dismissed."""
    with closing(Shelf(bool)) as met:
        async for entries in log.read(Topic.RESENDS):
            met.put((entry.record.letter_id, True) for entry in entries)
        async for entries in log.read(Topic.DEAD_LETTERS):
            letters = {entry.record.id: entry.record for entry in entries}
            known = met.get(letters)
            met.put((key, True) for key in letters)
            yield [letter for key, letter in letters.items() if key not in known]


async def dismiss(log: Log, letters: AsyncIterator[list[DeadLetter]], owner: str) -> int:
    """Returns how many there were."""
    marks = [
        Resend(letter_id=letter.id, case_keys=[], dismissed_by=owner, at=times.now())
        async for some in letters
        for letter in some
    ]
    async with appender(log) as append:
        await append(getattr(log, "run", 0), Topic.RESENDS, marks)
    return len(marks)


def payload_of(letter: DeadLetter) -> bytes:
    return b64decode(letter.payload) if letter.encoding == "base64" else letter.payload.encode()
