"""Sends dead letters on their way again. A letter is marked only once that is done."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import aclosing, closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..policy.contract import Contract
from ..readers import Mapping, read_message
from ..readers.reading import STAGE
from ..schemas import times
from ..schemas.errors import Unreadable, UserError
from ..schemas.records import Case, DeadLetter
from ..schemas.resends import Resend
from ..schemas.topics import Topic
from ..streams.embedded.engine import Engine
from ..streams.embedded.store import StoreLog
from ..streams.log import Log, records_of
from ..streams.scratch import Shelf
from .letters import payload_of

if TYPE_CHECKING:
    from ..review.sinks.base import Sink

_EXAMPLES_MAX = 5


@dataclass
class Resent:
    sent: int = 0
    cases: int = 0
    # What became of those cases. On Kafka that is not known yet.
    dispositions: Counter[str] = field(default_factory=Counter)
    # The letters that stay, and for the first few their position and why. That text is raw.
    left: int = 0
    examples: list[str] = field(default_factory=list)

    def leave(self, letter: DeadLetter, problem: Unreadable) -> None:
        self.left += 1
        if len(self.examples) < _EXAMPLES_MAX:
            self.examples.append(f"{letter.position}: {problem}")


def cases_in(letter: DeadLetter, mapping: Mapping) -> list[Case]:
    """The letter read again, or `Unreadable`."""
    if letter.stage != STAGE or letter.cut or not letter.payload:
        raise Unreadable(letter.cause, letter.message)
    results = read_message(payload_of(letter), letter.position, times.now(), mapping)
    for result in results:
        if isinstance(result, DeadLetter):
            # The row of a sheet is no JSON, and its first message says what is wrong with it.
            clearer = letter if result.cause == "not_json" else result
            raise Unreadable(clearer.cause, clearer.message)
    return [result for result in results if isinstance(result, Case)]


def mark_of(letter: DeadLetter, cases: Sequence[Case] = ()) -> Resend:
    return Resend(letter_id=letter.id, case_keys=[one.case_key for one in cases], at=times.now())


async def resend(
    log: Log,
    letters: AsyncIterator[list[DeadLetter]],
    mapping: Mapping,
    contract: Callable[[], Contract],
    sinks: Sequence["Sink[Any]"] = (),
) -> Resent:
    """`log` is Kafka, or one run of a store. Only a store needs the contract."""
    if isinstance(log, StoreLog):
        return await _into_run(log, letters, mapping, contract)
    from .resending_kafka import resend_on_kafka

    return await resend_on_kafka(log, letters, mapping, sinks)


async def _into_run(
    log: StoreLog,
    letters: AsyncIterator[list[DeadLetter]],
    mapping: Mapping,
    contract: Callable[[], Contract],
) -> Resent:
    assert log.run is not None
    done, marks = Resent(), []
    with closing(Shelf(Case)) as cases:
        async for some in letters:
            for letter in some:
                try:
                    read = cases_in(letter, mapping)
                except Unreadable as problem:
                    done.leave(letter, problem)
                else:
                    cases.put((case.case_key, case) for case in read)
                    marks.append(mark_of(letter, read))
        if len(cases):
            engine = Engine(await _runs_own(log, contract()), log.store)
            engine.run = log.run
            # The run may have one already, and would then hold two first revisions of it.
            async for entries in log.read(Topic.CASES):
                cases.take([entry.record.case_key for entry in entries])
            async with aclosing(engine.grade(cases.values())) as batches:
                async for batch in batches:
                    done.cases += len(batch.decisions)
                    done.dispositions.update(one.disposition for one in batch.decisions)
    with log.store.transaction():
        log.store.append(log.run, Topic.RESENDS, marks)
    done.sent = len(marks)
    return done


async def _runs_own(log: StoreLog, contract: Contract) -> Contract:
    """The contract, if more cases can join the run under it."""
    if not log.is_finished():
        raise UserError(f"Run {log.run} has not finished. Wait for it, or grade its files again.")
    logged = {(one.name, one.digest) for one in await records_of(log, Topic.POLICIES)}
    if any((one.name, one.digest) not in logged for one in contract.definitions(times.now())):
        raise UserError(
            f"Run {log.run} was graded with other graders or another policy. "
            "Name its files with --graders and --policy."
        )
    return contract
