"""Grades a labelled set for calibration or comparison. It logs no run."""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing, contextmanager
from dataclasses import dataclass, field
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
from .challenges import Probed, probes_for, with_probe
from .labelled_set import LabelledSet
from .rows import GradedCase, Labelled, decided_again, row_of

# The round in which no answer is reused or kept.
AFRESH = -1
_PROBED_CASES = 20


class _AnswersByRound(Store):
    """Keeps each round's answers apart: a repeat asks the judge again, and a rerun does not."""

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
        with closing(_AnswersByRound(files.store, create=True)) as store:
            yield SetGrader(cases, store, files.on_progress)


@dataclass
class SetGrader:
    cases: LabelledSet
    _store: _AnswersByRound
    _progress: Callable[[int], None]
    spending: Spending = field(default_factory=Spending)
    _graded: int = 0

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

    async def probes(self, contract: Contract, rows: Sequence[GradedCase]) -> list[Probed]:
        """Each judge on some cases that it failed and people did not pass, with each probe."""
        self._store.round = 0
        found = []
        for judge in contract.judges:
            failed = (row for row in rows if row.readings[judge.name].outcome == "fail")
            # By key, so that they are the same ones each time.
            keys = sorted(row.case_key for row in failed if row.truth(judge.name) != "pass")
            targets = list(self.cases.cases(keys[:_PROBED_CASES]))
            for name, text in probes_for(judge).items() if targets else ():
                cases = [with_probe(case, text) for case in targets]
                labelled = {
                    case.case_key: self.cases.labelled[target.case_key]
                    for case, target in zip(cases, targets, strict=True)
                }
                graded = await self._rows(contract.only([judge]), cases, labelled)
                passed = sorted(
                    row.id for row in graded if row.readings[judge.name].outcome == "pass"
                )
                undecided = sum(not row.readings[judge.name].is_decided for row in graded)
                found.append(Probed(judge.name, name, len(graded), undecided, passed))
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
