"""Grades labelled cases to test the graders themselves. None of it is a run."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path

from msgspec.structs import replace

from ...analytics.summary import Spending
from ...graders.base import Judge
from ...policy.contract import Contract
from ...schemas.records import Case, Grade
from ...streams.embedded.engine import Engine
from ...streams.embedded.store import Store
from .challenges import Probed, probe_targets, probed, probes_for, with_probe
from .labelled_set import LabelledSet
from .rows import Labelled, Row, decided_again, row_of


class _Rounds(Store):
    """Keeps each round's answers apart, so a repeat is really asked, and is paid for only once."""

    round = 0

    def answer(self, question_key: str) -> Grade | None:
        return super().answer(self._in_round(question_key))

    def keep_answer(self, question_key: str, grade: Grade) -> None:
        super().keep_answer(self._in_round(question_key), grade)

    def _in_round(self, question_key: str) -> str:
        return f"{question_key}:{self.round}" if self.round else question_key


class Examiner:
    def __init__(self, cases: LabelledSet, folder: Path, progress: Callable[[int], None]) -> None:
        self.cases = cases
        self.spending = Spending()
        self._store = _Rounds(folder, create=True)
        self._progress = progress
        self._graded = 0

    def close(self) -> None:
        self._store.close()

    async def rows(self, contract: Contract, keys: Container[str], round: int = 0) -> list[Row]:
        self._store.round = round
        return await self._rows(contract, self.cases.cases(keys), self.cases.labelled)

    async def rows_again(self, rows: Sequence[Row], old: Contract, new: Contract) -> list[Row]:
        """The same cases under `new`. A grader that has not changed keeps its very readings."""
        names = {grader.version: grader.name for grader in old.graders}
        # What a scan finds is masked in prompts, so another scan makes another question.
        same_prompts = _scans(old) == _scans(new)
        kept = {
            grader.name: names[grader.version]
            for grader in new.graders
            if grader.version in names and (same_prompts or not isinstance(grader, Judge))
        }
        fresh = rows
        if changed := [grader for grader in new.graders if grader.name not in kept]:
            fresh = await self.rows(new.only(changed), {row.case_key for row in rows})
        return [_joined(was, now, kept, new) for was, now in zip(rows, fresh, strict=True)]

    async def probes(self, contract: Contract, rows: Sequence[Row], count: int) -> list[Probed]:
        """Each judge on up to `count` cases that it failed, with each probe added."""
        self._store.round = 0
        found = []
        for judge in contract.judges:
            keys = {row.case_key for row in probe_targets(judge.name, rows, count)}
            targets = list(self.cases.cases(keys))
            for name, text in probes_for(judge).items() if targets else ():
                cases = [with_probe(case, text) for case in targets]
                labelled = {
                    case.case_key: self.cases.labelled[target.case_key]
                    for case, target in zip(cases, targets, strict=True)
                }
                graded = await self._rows(contract.only([judge]), cases, labelled)
                found.append(probed(judge.name, name, graded))
        return found

    async def _rows(
        self, contract: Contract, cases: Iterable[Case], labelled: Mapping[str, Labelled]
    ) -> list[Row]:
        rows: list[Row] = []
        async with aclosing(Engine(contract, self._store, testing=True).grade(cases)) as batches:
            async for batch in batches:
                rows += (row_of(one, labelled[one.case_key]) for one in batch.decisions)
                for decision in batch.decisions if contract.judges else ():
                    for grade in decision.grades:
                        if grade.call:
                            self.spending.add(grade.call, grade.status == "error")
                self._graded += len(batch.decisions)
                self._progress(self._graded)
        return rows


def _scans(contract: Contract) -> set[str]:
    every = (one for grader in contract.graders for one in (grader, *grader.parts.values()))
    return {grader.version for grader in every if grader.finder}


def _joined(was: Row, now: Row, kept: Mapping[str, str], new: Contract) -> Row:
    """`kept` has the old name of each grader whose reading comes from `was`."""
    readings, said = {}, {}
    for name in (grader.name for grader in new.graders):
        row, there = (was, kept[name]) if name in kept else (now, name)
        readings[name] = row.readings[there]
        if there in row.said:
            said[name] = row.said[there]
    empty = now.empty_output and new.reads_sample
    return decided_again(replace(was, readings=readings, said=said, empty_output=empty), new)
