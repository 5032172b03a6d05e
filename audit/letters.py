"""Lists and dismisses the dead letters that are still open."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass

from ..analytics.model import OpenLetter
from ..graders.loading import logged_masker
from ..readers.reading import STAGE
from ..reporting.document import Document, TextTable
from ..reporting.wording import counted
from ..schemas import times
from ..schemas.errors import UserError
from ..schemas.records import DeadLetter
from ..schemas.requests import signature
from ..schemas.resends import Resend
from ..schemas.topics import Topic
from ..streams.log import Log, records_of
from .scope import Scope
from .scratch import DiskSet

_ID_CHARS = 12


@dataclass(frozen=True)
class ListedLetter:
    """A dead letter without its payload, and masked."""

    id: str
    at: str
    stage: str
    cause: str
    position: str
    message: str


@dataclass
class OpenLetters:
    dead_letters: list[ListedLetter]

    def as_document(self) -> Document:
        rows = [[x.id[:_ID_CHARS], x.stage, x.position, x.message] for x in self.dead_letters]
        table = TextTable("", ["Id", "Stage", "From", "Problem"], rows)
        return Document("retry", f"{counted(len(rows), 'dead letter')}.", tables=[table])


@dataclass
class Dismissed:
    dismissed: int

    def as_document(self) -> Document:
        return Document("retry", f"Dismissed {counted(self.dismissed, 'dead letter')}.")


def retry_command(letter: OpenLetter) -> str:
    """The command that sends a letter again; or that dismisses one, such as a refused override."""
    command = f"vetoline retry --dead-letters {letter.id[:_ID_CHARS]}"
    if letter.stage.startswith("sinks."):
        return f"{command} --sinks FILE"
    is_readable_later = letter.is_lost_output and letter.stage == STAGE
    can_be_sent = is_readable_later or letter.cause == "unknown_schema"
    return command if can_be_sent else f"{command} --dismiss-as NAME"


async def _open_letters(log: Log) -> AsyncGenerator[DeadLetter]:
    """Each letter once, oldest first, unless it has been sent again or dismissed."""
    met = DiskSet()
    async for entries in log.read(Topic.RESENDS):
        for _, _, resend in entries:
            met.add(resend.letter_id)
    async for entries in log.read(Topic.DEAD_LETTERS):
        for _, _, letter in entries:
            if met.add(letter.id):
                yield letter


async def chosen_letters(log: Log, ids: Sequence[str], scope: Scope) -> AsyncGenerator[DeadLetter]:
    """The open letters within the scope's times; with `ids`, those whose ids begin so."""
    if unmet := set(ids):
        async for letter in _open_letters(log):
            unmet = {one for one in unmet if not letter.id.startswith(one)}
    if unmet:
        raise UserError(f'No dead letter is open under the id "{min(unmet)}". See --list.')
    async for letter in _open_letters(log):
        if letter.id.startswith(tuple(ids) or "") and scope.has_time(letter.at):
            yield letter


async def list_letters(log: Log, letters: AsyncIterator[DeadLetter]) -> OpenLetters:
    mask = logged_masker(await records_of(log, Topic.POLICIES)).value
    listed = [
        ListedLetter(x.id, x.at, *mask([x.stage, x.cause, x.position, x.message]))
        async for x in letters
    ]
    return OpenLetters(listed)


async def dismiss(log: Log, letters: AsyncIterator[DeadLetter], owner: str) -> Dismissed:
    """Close these letters unsent, in this person's name."""
    owner = signature(owner, logged_masker(await records_of(log, Topic.POLICIES)).value)
    marks = [
        Resend(letter_id=letter.id, case_keys=[], dismissed_by=owner, at=times.now())
        async for letter in letters
    ]
    await log.append(Topic.RESENDS, marks)
    return Dismissed(len(marks))
