"""Grades two versions' outputs under one contract, and compares them. It logs no run."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, aclosing, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ....analytics.cache import OnProgress
from ....analytics.candidate import EVERYTHING, Candidate
from ....analytics.model import ignore_progress
from ....policy.contract import Contract
from ....schemas.errors import UserError
from ....schemas.records import Case, DeadLetter
from ....streams.embedded.engine import Engine, ReaderState
from ....streams.embedded.log import StoreLog
from ....streams.embedded.store import Store
from .reading import SliceVersions, read_runs, read_slices
from .result import VersionComparison


class VersionOutputs(NamedTuple):
    name: str
    records: Iterable[Case | DeadLetter]
    # What the reader of `records` leaves out.
    skipped: Counter[str]


class _SharingAnswers(Store):
    """A new store that reads and keeps its judges' answers in another."""

    def __init__(self, folder: Path, other: Store) -> None:
        super().__init__(folder, create=True)
        self.answer, self.keep_answer = other.answer, other.keep_answer
        self.commit_answers = other.commit_answers


async def compare_outputs(
    contract: Contract,
    outputs: Sequence[VersionOutputs],
    answers: Path | None,
    by: SliceVersions | None = None,
    within: Candidate = EVERYTHING,
    on_progress: OnProgress = ignore_progress,
) -> VersionComparison:
    """`outputs` are the old and the new; or, with `by`, one that holds both.

    Each is a run of a temporary store, so that `gate` never takes it for the latest. Judges'
    answers are reused from the store in the folder `answers`, and kept there.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        if answers and contract.judges:
            kept = stack.enter_context(closing(Store(answers, create=True)))
            store = _SharingAnswers(folder, kept)
        else:
            store = Store(folder, create=True)
        stack.callback(store.close)
        graded = 0
        for one in outputs:
            engine = Engine(contract.unsampled(), store)
            async with aclosing(engine.grade(one.records, ReaderState(one.skipped))) as batches:
                async for batch in batches:
                    on_progress(graded := graded + len(batch.decisions))
            if engine.run is None:
                raise UserError(f"{one.name} holds no output to grade.")
        if by:
            return await read_slices(StoreLog(store, 1), folder, by, within)
        return await read_runs(folder, (1, 2), within, names=(outputs[0].name, outputs[1].name))
