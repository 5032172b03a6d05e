"""Files of labelled cases. All their labels are checked before any judge is paid."""

from collections import Counter
from collections.abc import Collection, Container, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile

import msgspec

from ...graders.base import AnyGrader
from ...graders.human_labels import BadLabel, LabelReader, Truth, Truths
from ...graders.loading import masker_for
from ...readers import Mapping, describe_skipped, read_files
from ...reporting.document import Condition
from ...reporting.outcome import Rejects
from ...schemas.errors import UserError
from ...schemas.jsontext import digest
from ...schemas.records import Case, DeadLetter
from .rows import Labelled, marks_of

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Case).decode


class LabelledSet:
    """Labels are held in memory. The cases wait in a temporary file, to be graded once or more."""

    def __init__(self, graders: Sequence[AnyGrader], ignored: Collection[str] = ()) -> None:
        self.masker = masker_for(graders)
        # By case key, in the order of the files.
        self.labelled: dict[str, Labelled] = {}
        self.rejects = Rejects(self.masker)
        self._reader = LabelReader(graders, self.masker, ignored)
        self._spool = TemporaryFile()  # noqa: SIM115
        self._position = ""
        # By each id that a pair refers to, the position of the first row that does.
        self._bases: dict[str, str] = {}
        # The cases that have no id, by a digest of all their other fields.
        self._nameless: dict[str, Labelled] = {}

    def close(self) -> None:
        self._spool.close()

    def read(self, files: Sequence[Path], mapping: Mapping) -> None:
        for record in read_files(files, mapping, self.rejects.skipped, self._reached):
            if isinstance(record, DeadLetter):
                self.rejects.add([record])
                continue
            try:
                self._add(record)
            except BadLabel as problem:
                named = "" if record.id == self._position else f' (case "{record.id}")'
                raise UserError(self.masker.text(f"{self._position}{named}: {problem}")) from None
        self._join_copies()
        self._check_pairs()

    def cases(self, keys: Container[str]) -> Iterator[Case]:
        """Finish one iteration before beginning the next: they share a file."""
        self._spool.seek(0)
        lines = zip(self.labelled, self._spool, strict=True)
        return (_decode(line) for key, line in lines if key in keys)

    def checks(self) -> list[Condition]:
        if not (count := self.rejects.unreadable):
            return []
        detail = f"{count:,} could not be, first {self.rejects.examples[0]}"
        return [Condition("every record is read", "incomplete", detail)]

    def notes(self) -> list[str]:
        return [f"Left out {line}" for line in describe_skipped(self.rejects.skipped)]

    def _reached(self, position: str) -> None:
        self._position = position

    def _join_copies(self) -> None:
        """Copies in several conversations all count in one of them, whatever the rows' order."""
        least: dict[str, str] = {}
        for one in self.labelled.values():
            if own := one.conversation_id:
                least[one.content] = min(own, least.get(one.content, own))
        for one in self.labelled.values():
            one.conversation_id = least.get(one.content)

    def _check_pairs(self) -> None:
        ids = Counter(self.masker.text(one.id) for one in self.labelled.values() if self._bases)
        for base, position in self._bases.items():
            if ids[base] != 1:
                problem = "more than one case" if ids[base] else "no case"
                raise UserError(
                    f'{position}: it is paired with "{base}", but {problem} has that id.'
                )

    def _add(self, case: Case) -> None:
        truths, marks = self._reader.read(case.labels), marks_of(case, self.masker)
        if earlier := self.labelled.get(case.case_key):
            # A sheet may have a row for each reviewer.
            joined = {n: earlier.truths.get(n, truth).joined(truth) for n, truth in truths.items()}
            earlier.truths = {**earlier.truths, **joined}
            return
        one = Labelled(
            case.id, digest([case.item, case.sample]), case.conversation_id, marks, truths
        )
        if self._position and case.id.startswith(self._position):
            identity = digest([one.content, case.slices, case.conversation_id, marks.canary])
            if (first := self._nameless.setdefault(identity, one)) is not one:
                first.truths = {**first.truths, **_with_more_votes(first.truths, truths)}
                return
        if marks.canary and not case.labels:
            raise BadLabel("it is a canary with no label. Say what a grader must make of it.")
        for base in filter(None, (marks.counterfactual_of, marks.restyle_of)):
            self._bases.setdefault(base, self._position)
        self.labelled[case.case_key] = one
        self._spool.write(_encode(case) + b"\n")


def _with_more_votes(earlier: Truths, later: Truths) -> Truths:
    """Each row is a vote, even where two are alike and name no reviewer."""
    return {
        name: Truth.of([*earlier[name].votes, *truth.votes]) if name in earlier else truth
        for name, truth in later.items()
    }
