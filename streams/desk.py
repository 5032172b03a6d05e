"""A desk takes people's overrides and labels into the log, on either host."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import NamedTuple, Protocol

from ..schemas.errors import UserError
from ..schemas.labels import Label
from ..schemas.records import Decision, Override
from .embedded.store import StoreLog
from .log import Log


class Refused(UserError):
    """The resolver or intake would not take an override. The message says why."""


class Known(NamedTuple):
    """A case's last decision, among the records of its partition before `read_to`."""

    decision: Decision
    partition: int
    read_to: int


class Desk(Protocol):
    async def override(self, override: Override, known: Known) -> Decision:
        """The revision that it gave, once that is in the log. Or it raises `Refused`."""
        ...

    async def label(self, labels: Sequence[Label]) -> None:
        """It returns once they are in the log."""
        ...


@asynccontextmanager
async def desk_for(log: Log) -> AsyncIterator[Desk | None]:
    """None for an archive, which cannot be written to."""
    if isinstance(log, StoreLog):
        from .embedded.desk import StoreDesk

        yield StoreDesk(log)
        return
    from .kafka.desk import KafkaDesk
    from .kafka.log import KafkaLog

    if isinstance(log, KafkaLog):
        async with KafkaDesk(log) as desk:
            yield desk
    else:
        yield None
