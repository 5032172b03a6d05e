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
class Stratum:
    """The conversations that were sampled at one rate. Each is observed as its share of passes."""

    rate: float
    audit: Confirmations = field(default_factory=Confirmations)
    shares: Counter[WeightedValue] = field(default_factory=Counter)
    conversations: int = 0
    cases: int = 0
    passes: int = 0

    def add(self, passes: int, turns: int, conversations: int = 1) -> None:
        self.shares[WeightedValue(passes / turns)] += conversations
        self.conversations += conversations
        self.cases += turns * conversations
        self.passes += passes * conversations


class Bound(Struct, frozen=True, kw_only=True):
    # As NAME=VALUE. None for the whole candidate.
    slice: str | None = None
    sampled_at: float
    conversations: int
    cases: int
    passes: int
    # The mean of the conversations' shares, as graded, and its bound.
    pass_rate: float
    graded_lower: float
    # None if judges take part and nothing corrects for them.
    lower: float | None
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
    failing. `odds_missed` is from `missed_per_caught`. Two bounds that multiply halve `alpha`."""
    alpha = alpha if correction == "none" else alpha / 2
    # One long conversation of failures is not to hide among many short ones that pass.
    graded = min(lower_sequence(stratum.shares, alpha), stratum.passes / stratum.cases)
    audit, lower, labels_needed = stratum.audit, graded * seen_share, 0
    if correction == "audit":
        share_needed = target / lower if lower > target else target
        weight = stratum.conversations / stratum.cases
        labels_needed = audit.labels_needed(share_needed, alpha, weight)
        lower = lower * lower_sequence(audit.observations(), alpha) if audit.answered else None
    elif correction == "calibration":
        lower = max(0.0, graded - (1 - graded) * odds_missed) * seen_share
    return Bound(
        sampled_at=stratum.rate,
        conversations=stratum.conversations,
        cases=stratum.cases,
        passes=stratum.passes,
        pass_rate=fsum(one.value * n for one, n in stratum.shares.items()) / stratum.conversations,
        graded_lower=graded,
        lower=lower,
        audited=audit.drawn,
        confirmed=audit.confirmed,
        refuted=audit.refuted,
        conversations_needed=more_needed(stratum.shares, target / seen_share, alpha),
        labels_needed=labels_needed,
    )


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
