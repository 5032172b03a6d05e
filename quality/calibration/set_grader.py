"""Grades a labelled set for calibration or comparison. It logs no run."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from ...analytics.summary import Spending
from ...graders.base import AnyGrader, Judge
from ...policy.contract import Contract
from ...readers import Mapping as FieldMapping
from ...schemas.records import Case, Grade
from ...streams.embedded.engine import Engine
from ...streams.embedded.store import Store
from .challenges import Probed, probe_targets, probed, probes_for, with_probe
from .labelled_set import LabelledSet
from .rows import GradedCase, Labelled, decided_again, row_of

# The round in which no answer is reused or kept.
AFRESH = -1


class _AnswersByRound(Store):
    """Keeps each round's answers apart, so a repeat is really asked, and is paid for only once."""

    round = 0

    def answer(self, question_key: str) -> Grade | None:
        return None if self.round == AFRESH else super().answer(self._in_round(question_key))

    def keep_answer(self, question_key: str, grade: Grade) -> None:
        if self.round != AFRESH:
            super().keep_answer(self._in_round(question_key), grade)

    def _in_round(self, question_key: str) -> str:
        return f"{question_key}:{self.round}" if self.round else question_key


class LabelledFiles(NamedTuple):
    paths: Sequence[Path]
    # The store in which judges' answers are kept.
    store: Path
    mapping: FieldMapping
    # Names of labels to pass over.
    ignored: Collection[str] = ()
    # Told how many cases have been graded.
    on_progress: Callable[[int], None] = lambda _: None


@contextmanager
def set_grader(files: LabelledFiles, graders: Sequence[AnyGrader]) -> Iterator["SetGrader"]:
    with closing(LabelledSet(graders, files.ignored)) as cases:
        cases.read(files.paths, files.mapping)
        with closing(SetGrader(cases, files.store, files.on_progress)) as opened:
            yield opened


class SetGrader:
    def __init__(self, cases: LabelledSet, folder: Path, progress: Callable[[int], None]) -> None:
        self.cases = cases
        self.spending = Spending()
        self._store = _AnswersByRound(folder, create=True)
        self._progress = progress
        self._graded = 0

    def close(self) -> None:
        self._store.close()

    async def rows(
        self, contract: Contract, keys: Container[str], round: int = 0
    ) -> list[GradedCase]:
        self._store.round = round
        return await self._rows(contract, self.cases.cases(keys), self.cases.labelled)

    async def rows_again(
        self, rows: Sequence[GradedCase], old: Contract, new: Contract
    ) -> list[GradedCase]:
        """The same cases under `new`. An unchanged grader is not run again."""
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

    async def probes(
        self, contract: Contract, rows: Sequence[GradedCase], count: int
    ) -> list[Probed]:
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
    ) -> list[GradedCase]:
        rows: list[GradedCase] = []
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


def _joined(was: GradedCase, now: GradedCase, kept: Mapping[str, str], new: Contract) -> GradedCase:
    """Merge old and new grades. `kept` gives the old name of each grader that was not run."""
    readings, said = {}, {}
    for name in (grader.name for grader in new.graders):
        row, there = (was, kept[name]) if name in kept else (now, name)
        readings[name] = row.readings[there]
        if there in row.said:
            said[name] = row.said[there]
    empty = now.empty_output and new.reads_sample
    return decided_again(replace(was, readings=readings, said=said, empty_output=empty), new)
