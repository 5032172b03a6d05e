"""The dead letters that are still to be dealt with."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import closing

from ..schemas import times
from ..schemas.records import DeadLetter
from ..schemas.resends import Resend
from ..schemas.topics import Topic
from ..streams.log import Log
from ..streams.scratch import Shelf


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
    await log.append(Topic.RESENDS, marks)
    return len(marks)
