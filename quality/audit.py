"""What the random audit says of the graders. Only a blind label on a drawn case is a sample."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from math import fsum
from statistics import NormalDist
from typing import Literal, NamedTuple

from ..schemas.labels import DISPOSITION, Label, blind_labels, standing
from .intervals import Rate, wilson
from .sequences import Observation

Answer = Literal["confirmed", "refuted", "unanswered"]

_Z = NormalDist().inv_cdf(0.975)


def by_case(history: Iterable[Label]) -> dict[str, list[Label]]:
    found = defaultdict(list)
    for label in history:
        found[label.case_key].append(label)
    return dict(found)


def blind_verdicts(history: Iterable[Label]) -> dict[str, str]:
    """Of one case, by criterion: "pass", "fail" or "tie"."""
    leads: Counter[str] = Counter()
    for label in blind_labels(history):
        leads[label.criterion] += 1 if label.label == "pass" else -1
    return {name: "pass" if n > 0 else "fail" if n < 0 else "tie" for name, n in leads.items()}


def answer_on_pass(history: Sequence[Label], judges: Collection[str]) -> Answer:
    """A label given with the verdict in sight can count against a pass, but never for it."""
    verdicts = blind_verdicts(history)
    whole = verdicts.get(DISPOSITION)
    parts = [verdicts.get(name) for name in judges]
    is_missed = any(label.mark == "confirmed_miss" for label in standing(history))
    if is_missed or {"fail", "tie"}.intersection([whole, *parts]):
        return "refuted"
    return "confirmed" if whole or (parts and all(parts)) else "unanswered"


class Audited(NamedTuple):
    """One conversation: all its turns, and what became of the passes that the audit drew."""

    turns: int
    drawn: int
    confirmed: int
    refuted: int


@dataclass
class Confirmations:
    """The evidence on the share of passes that people confirm. Add the oldest first.

    Answering only the easy audits would flatter, so one that is skipped counts as refuted. Those
    at the end of the queue are not skipped, only waiting: the bound holds wherever the reading
    stops, so it stops at the most telling place. A refutation counts even beyond that.
    """

    target: float
    drawn: int = 0
    confirmed: int = 0
    refuted: int = 0
    # The unanswered that count as refuted, and the confirmations that are beyond the stop.
    skipped: int = 0
    uncounted: int = 0
    _read: Counter[Observation] = field(default_factory=Counter)
    _beyond: Counter[Audited] = field(default_factory=Counter)
    _gain_beyond: float = 0.0

    @property
    def answered(self) -> int:
        return self.confirmed + self.refuted

    def add(self, one: Audited) -> None:
        self.drawn += one.drawn
        self.confirmed += one.confirmed
        self.refuted += one.refuted
        self.uncounted += one.confirmed
        self._beyond[one] += 1
        self._gain_beyond += (one.confirmed - (one.drawn - one.refuted) * self.target) / one.turns
        if self._gain_beyond > 0:
            for (turns, drawn, confirmed, refuted), n in self._beyond.items():
                # The audit draws turns, and each conversation must weigh the same.
                self._read[Observation(confirmed / drawn, drawn / turns)] += n
                self.skipped += n * (drawn - confirmed - refuted)
            self._beyond, self._gain_beyond, self.uncounted = Counter(), 0.0, 0

    def observations(self) -> Counter[Observation]:
        found = self._read.copy()
        for one, n in self._beyond.items():
            if one.refuted:
                found[Observation(0, one.refuted / one.turns)] += n
        return found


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
    return Rate(wrong, len(own), share, *wilson(share, effective, _Z), "weighted")
