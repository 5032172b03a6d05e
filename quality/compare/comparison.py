"""Old beside new: which decisions changed, which changes were meant, and which side is right."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from ...analytics.summary import Spending
from ...graders.masking import Masker
from ...reporting.document import Condition, listed
from ...schemas.labels import DISPOSITION
from ...schemas.records import Disposition, Reason
from ..calibration.rows import GradedCase
from ..statistics.intervals import mcnemar
from .approvals import Approvals

# The reason by which an approval can name a new false accept.
FALSE_ACCEPT = "false_accept"
_LETS_THROUGH = ("pass", "skipped")


class Side(Struct, frozen=True):
    disposition: Disposition
    vetoed: bool
    # The one that decided.
    reason: Reason


class Change(Struct):
    id: str
    was: Side
    now: Side
    slices: dict[str, str] = {}
    # The label for the disposition, if the case has one.
    label: str | None = None
    # For each grader that saw it differently: its old label and its new one.
    grades: dict[str, tuple[str, str]] = {}
    # The graders that now let it through against its label, though its disposition is the same.
    false_accepts: list[str] = []
    # Why it is meant. None if it is unexplained.
    rationale: str | None = None


class Flip(NamedTuple):
    """A labelled case on which one criterion's outcome changed."""

    criterion: str
    label: str
    was: str
    now: str
    # Its conversation, or else the case and its copies.
    unit: str


class Tested(Struct, frozen=True):
    """McNemar's test of one criterion, on the cases with one label. It counts conversations."""

    criterion: str
    label: str
    only_old_right: int
    only_new_right: int
    # Cases that one side did not decide. They are not in the test.
    undecided: int
    p: float


class Comparison(Struct, kw_only=True):
    """The result of `compare`, which is also its JSON."""

    old: str
    new: str
    same: int = 0
    # Cases with no change to be seen, since a grader erred on them.
    not_compared: int = 0
    intentional: list[str] = []
    unexplained: list[str] = []
    changes: list[Change] = []
    mcnemar: list[Tested] = []
    # Cases that are incomplete on either side.
    incomplete: list[str] = []
    unused_approvals: list[int] = []
    # For each grader that has changed, the cases whose outcome is another.
    regraded: dict[str, int] = {}
    unreadable: int = 0
    judges: Spending | None = None
    checks: list[Condition] = []
    # About the files that were read.
    notes: list[str] = []

    def conclude(self, cases: int, approvals: Approvals, masker: Masker) -> None:
        """Apply the approvals to the changes that were found among so many cases."""
        for one in self.changes:
            missed = [Reason(FALSE_ACCEPT, "", grader) for grader in one.false_accepts]
            deciding = missed or [one.was.reason, one.now.reason]
            why = approvals.rationale(one.id, one.was.disposition, one.now.disposition, deciding)
            one.rationale = why and masker.text(why)
            (self.intentional if why else self.unexplained).append(one.id)
        self.same = cases - len(self.changes) - self.not_compared
        self.unused_approvals = approvals.unused()
        left = f"these are not: {listed(self.unexplained)}" if self.unexplained else ""
        undecided = "incomplete" if self.incomplete else "pass"
        self.checks = [
            Condition("every change is approved", "fail" if left else "pass", left),
            Condition("both sides decide every case", undecided, listed(self.incomplete)),
        ]


def tested(criteria: Iterable[str], flips: Sequence[Flip]) -> Iterator[Tested]:
    """Failures and passes apart, or fewer false rejects could hide more false accepts.

    Turns are alike, so a conversation counts once, for the side that is right in more of them.
    """
    for criterion in criteria:
        for label in ("fail", "pass"):
            own = [flip for flip in flips if (flip.criterion, flip.label) == (criterion, label)]
            decided = [flip for flip in own if {flip.was, flip.now} == {"pass", "fail"}]
            lead: Counter[str] = Counter()
            for flip in decided:
                lead[flip.unit] += 1 if flip.now == label else -1
            old, new = sum(n < 0 for n in lead.values()), sum(n > 0 for n in lead.values())
            yield Tested(criterion, label, old, new, len(own) - len(decided), mcnemar(old, new))


def change_of(old: GradedCase, new: GradedCase) -> Change | None:
    was, now = (Side(row.disposition, row.vetoed, row.reasons[0]) for row in (old, new))
    is_same = (old.disposition, old.vetoed) == (new.disposition, new.vetoed)
    missed = _newly_missed(old, new) if is_same else []
    if is_same and not missed:
        return None
    grades = {
        name: (before, after)
        for name in {**old.readings, **new.readings}
        if name != DISPOSITION and (before := _word(old, name)) != (after := _word(new, name))
    }
    return Change(old.id, was, now, old.slices, old.truth(DISPOSITION), grades, missed)


def _newly_missed(old: GradedCase, new: GradedCase) -> list[str]:
    """The graders that now accept a bad case. Another fails it here, but may not in traffic."""
    return [
        name
        for name, truth in old.truths.items()
        if truth.label == "fail" and name in old.readings and name in new.readings
        if old.readings[name].outcome not in _LETS_THROUGH
        if new.readings[name].outcome in _LETS_THROUGH
    ]


def _word(row: GradedCase, grader: str) -> str:
    reading = row.readings.get(grader)
    return "absent" if reading is None else reading.label or reading.outcome
