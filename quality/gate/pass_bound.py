"""The lower bound on the true pass rate of one stratum, corrected for the judges' errors."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum, inf, log, log1p
from typing import Literal

from msgspec import Struct

from ...policy.file import Sampling
from ..statistics.confusion import Confusion
from ..statistics.intervals import upper_bound
from ..statistics.sequences import WeightedValue, lower_sequence, more_needed
from .audit import Confirmations

# What corrects the graded pass rate. It is "none" where no judge takes part.
Correction = Literal["none", "audit", "calibration"]


@dataclass
class Shares:
    """Conversations, each observed as the share of its turns that are good."""

    observations: Counter[WeightedValue] = field(default_factory=Counter)
    conversations: int = 0
    cases: int = 0
    good: int = 0

    def add(self, good: int, turns: int, conversations: int = 1) -> None:
        self.observations[WeightedValue(good / turns)] += conversations
        self.conversations += conversations
        self.cases += turns * conversations
        self.good += good * conversations

    def lower(self, alpha: float, with_copies: "Shares") -> float:
        """Never above the plain rate, or one long conversation of failures, or one failure with
        many copies, could hide among the rest."""
        return min(lower_sequence(self.observations, alpha), with_copies.good / with_copies.cases)


@dataclass
class Stratum:
    """The conversations that were sampled at one rate."""

    rate: float
    audit: Confirmations = field(default_factory=Confirmations)
    passes: Shares = field(default_factory=Shares)
    # The turns that were graded in full and not vetoed.
    unvetoed: Shares = field(default_factory=Shares)
    # The cases that no label can pass; and of those, the audited and the pending.
    barred: int = 0
    barred_audits: int = 0
    pending: int = 0
    # The same stratum with each output once, if it has copies. The bounds rest on that one.
    without_copies: "Stratum | None" = None

    @property
    def distinct(self) -> "Stratum":
        return self.without_copies or self


class Bound(Struct, frozen=True, kw_only=True):
    # As NAME=VALUE. None for the whole candidate.
    slice: str | None = None
    sampled_at: float
    # The copies are among the cases, but not in the conversations or the audit's counts.
    conversations: int
    cases: int
    copies: int
    passes: int
    # The mean of the conversations' shares, as graded, and its bound.
    pass_rate: float
    graded_lower: float
    # None if judges take part and nothing corrects for them.
    lower: float | None
    # The most that the bound could reach with any labels on these cases.
    ceiling: float
    audited: int
    confirmed: int
    refuted: int
    # At the least, if all of them pass or are confirmed. None if no number would do.
    conversations_needed: int | None
    labels_needed: int | None


def bound_of(
    stratum: Stratum,
    target: float,
    alpha: float,
    correction: Correction = "none",
    seen_share: float = 1.0,
    odds_missed: float = inf,
) -> Bound:
    """`seen_share` is the share of the traffic that the strata stand for; the rest counts as
    failing. `odds_missed` is from `missed_per_caught`, whose bound takes half of `alpha`."""
    alpha = alpha / 2 if correction == "calibration" else alpha
    every, passes, audit = stratum.passes, stratum.distinct.passes, stratum.distinct.audit
    graded, ceiling = passes.lower(alpha, every), every.good / every.cases * seen_share
    lower, labels_needed = graded * seen_share, 0
    conversations_needed = more_needed(passes.observations, target / seen_share, alpha)
    if correction == "audit":
        # The labels alone give the bound, so a judge's errors of either kind do not enter it.
        auditable = seen_share * (1 - stratum.pending / every.cases)
        ceiling, conversations_needed = seen_share * (1 - stratum.barred / every.cases), 0
        weight = passes.conversations / passes.cases
        labels_needed = (
            audit.labels_needed(target / auditable, alpha, weight) if auditable else None
        )
        lower = None
        if stratum.audit.answered:
            plain = stratum.audit.confirmed / stratum.audit.drawn
            lower = min(
                auditable * min(lower_sequence(audit.observations(), alpha), plain), ceiling
            )
    elif correction == "calibration":
        lower = max(0.0, graded - (1 - graded) * odds_missed) * seen_share
    shares = passes.observations.items()
    return Bound(
        sampled_at=stratum.rate,
        conversations=passes.conversations,
        cases=every.cases,
        copies=every.cases - passes.cases,
        passes=every.good,
        pass_rate=fsum(one.value * n for one, n in shares) / passes.conversations,
        graded_lower=graded,
        lower=lower,
        ceiling=ceiling,
        audited=audit.drawn,
        confirmed=audit.confirmed,
        refuted=audit.refuted,
        conversations_needed=conversations_needed,
        labels_needed=labels_needed,
    )


def veto_rate_upper(stratum: Stratum, alpha: float, seen_share: float) -> float:
    """Whatever was not graded in full counts as vetoed."""
    return 1 - stratum.distinct.unvetoed.lower(alpha, stratum.unvetoed) * seen_share


def missed_per_caught(confusions: Sequence[Confusion], alpha: float) -> float:
    """At most how many bad outputs pass for each that does not, over these judges together.

    This is Rogan and Gladen's (1978) correction at the upper bound of each false-accept rate. It
    gives no credit for false rejects, so it can only lower a pass rate.
    """
    odds = 0.0
    for confusion in confusions:
        accepted = confusion.human_fail.get("pass", 0)
        decided = accepted + confusion.human_fail.get("fail", 0)
        worst = upper_bound(accepted, decided, alpha / len(confusions))
        odds += worst / (1 - worst) if worst < 1 else inf
    return odds


def hidden_by_sampling(
    samplings: Collection[Sampling],
    slices: Mapping[str, Sequence[str]],
    seen_rates: Collection[float],
    screened: int,
    alpha: float,
) -> float:
    """How many outputs in these slices may be in strata of which the sample holds nothing."""
    possible = {rate for sampling in samplings for rate in _possible_rates(sampling, slices)}
    unseen = possible.difference(seen_rates, [1])
    return min(screened, sum(log(alpha) / log1p(-rate) if rate else inf for rate in unseen))


def _possible_rates(sampling: Sampling, slices: Mapping[str, Sequence[str]]) -> set[float]:
    # The highest of a case's slice rates so far, where -1 is none.
    highest = {-1.0}
    for name, by_value in sampling.by_slice.items():
        chosen = [by_value.get(value, -1.0) for value in slices.get(name, ())]
        highest = {max(a, b) for a in highest for b in chosen or [-1.0, *by_value.values()]}
    return {sampling.rate if rate < 0 else rate for rate in highest}
