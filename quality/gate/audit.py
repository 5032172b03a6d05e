"""Measures the graders by the random audit. Only blind labels on drawn cases are a sample."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from math import fsum
from typing import Literal, NamedTuple, get_args

from ...analytics.profiles import Profile
from ...policy.contract import ContractSpec
from ...policy.precedence import is_veto
from ...schemas.labels import DISPOSITION
from ...schemas.records import Flaw
from ..statistics.intervals import Rate, wilson
from ..statistics.sequences import WeightedValue, clears, more_needed

Answer = Literal["confirmed", "refuted", "unanswered"]

# The reasons which say that the graders did not see a whole output.
_UNSEEN = (*get_args(Flaw), "empty_output")


class Counting(NamedTuple):
    """The graders whose results can keep a case from passing."""

    checks: Collection[str]
    judges: Collection[str]

    @classmethod
    def of(cls, contract: ContractSpec) -> "Counting":
        required = contract.policy.rules.required
        specs = [one for one in contract.specs if one.severity != "info" or one.name in required]
        return cls([x.name for x in specs if not x.is_judge], [x.name for x in specs if x.is_judge])


def is_up_to_people(case: Profile, checks: Collection[str]) -> bool:
    """Whether a person's label can pass the case. It overrules a judge, and nothing else."""
    if case.is_measured_pass:
        return True
    if case.is_pending or case.before_override:
        return False
    return not (
        any(one.grader in checks and one.status in ("fail", "error") for one in case.grades)
        or any(one.code in _UNSEEN or is_veto(one) and one.grader in checks for one in case.reasons)
    )


def answer_on(case: Profile, graders: Counting) -> Answer:
    """A label given with the verdict in sight can count against a case, but never for it."""
    verdicts = dict(case.blind_verdicts)
    whole = verdicts.get(DISPOSITION)
    parts = [verdicts.get(name) for name in graders.judges]
    is_missed = any(mark == "confirmed_miss" for _, mark in case.marks)
    is_failed = any(
        verdicts.get(name) in ("fail", "tie")
        for name in (DISPOSITION, *graders.checks, *graders.judges)
    )
    if is_missed or is_failed or not is_up_to_people(case, graders.checks):
        return "refuted"
    return "confirmed" if whole or (parts and all(parts)) else "unanswered"


class Audited(NamedTuple):
    """One conversation: all its turns, and what became of those that the audit drew."""

    turns: int
    drawn: int
    confirmed: int
    refuted: int


@dataclass
class Confirmations:
    """The evidence on the share of cases that people confirm as good.

    An audit counts as refuted until it is answered. Only the whole draw is a random sample: its
    easy cases are not, and nor are its first, if a file is sorted or a judge gets worse.
    """

    drawn: int = 0
    confirmed: int = 0
    refuted: int = 0
    _conversations: Counter[Audited] = field(default_factory=Counter)

    @property
    def answered(self) -> int:
        return self.confirmed + self.refuted

    def add(self, one: Audited, conversations: int = 1) -> None:
        self.drawn += one.drawn * conversations
        self.confirmed += one.confirmed * conversations
        self.refuted += one.refuted * conversations
        self._conversations[one] += conversations

    def observations(self, confirming: int = 0) -> Counter[WeightedValue]:
        """The observations, supposing that `confirming` more audits were confirmed."""
        found: Counter[WeightedValue] = Counter()
        for (turns, drawn, confirmed, refuted), n in sorted(self._conversations.items()):
            waiting = drawn - confirmed - refuted
            settled = min(n, confirming // waiting) if waiting else n
            confirming = confirming - n * waiting if settled == n else 0
            # The audit draws turns, and each conversation must weigh the same.
            found[WeightedValue((drawn - refuted) / drawn, drawn / turns)] += settled
            found[WeightedValue(confirmed / drawn, drawn / turns)] += n - settled
        return +found

    def labels_needed(self, target: float, alpha: float, weight: float) -> int | None:
        """The labels still needed, if all confirm. `weight` is that of an audit not yet drawn."""

        def is_enough(confirming: int) -> bool:
            return clears(self.observations(confirming), target, alpha)

        waiting = self.drawn - self.answered
        if is_enough(waiting):
            return bisect_left(range(waiting), True, key=is_enough)
        more = more_needed(self.observations(waiting), target, alpha, weight)
        return more and waiting + more


class Compared(NamedTuple):
    """People's blind verdict on an audited case, beside that of a grader or the policy."""

    human: str
    graded: str
    conversation: str
    probability: float


def error_rate(compared: Iterable[Compared], human: str) -> Rate:
    """Of the decided cases with this verdict from people, the weighted share graded otherwise.

    Its interval is Wilson's on an effective count (Korn & Graubard 1998), which is no more than
    Kish's with each conversation as one draw.
    """
    own = [one for one in compared if one.human == human and one.graded in ("pass", "fail")]
    if not own:
        return Rate(0, 0, None, 0.0, 1.0, "weighted", f"people {human}ed none that it decided")
    weights: defaultdict[str, float] = defaultdict(float)
    errors: defaultdict[str, float] = defaultdict(float)
    for one in own:
        weights[one.conversation] += 1 / one.probability
        errors[one.conversation] += (one.graded != human) / one.probability
    total = fsum(weights.values())
    share = fsum(errors.values()) / total
    effective = total**2 / fsum(weight**2 for weight in weights.values())
    variance = fsum((errors[key] - share * weights[key]) ** 2 for key in weights) / total**2
    effective = min(effective, share * (1 - share) / variance) if variance else effective
    wrong = sum(one.graded != human for one in own)
    return Rate(wrong, len(own), share, *wilson(share, effective), "weighted")
