"""Periods, and the figures that the report, the console and the metrics all show.

A period is the cases of one contract between two freezes or liftings. Rates on either side of
such a change measure different things, so every rate is of one period.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from heapq import nlargest
from itertools import groupby

from msgspec import Struct

from ..policy.file import Sampling
from ..policy.sampling import Slices, stands_for_all
from ..schemas import times
from ..schemas.jsontext import digest
from ..schemas.labels import Mark
from ..schemas.times import Timestamp
from .candidate import EVERYTHING, Candidate
from .case_set import CaseSet
from .model import ReadModel
from .profiles import Profile
from .summary import Count, Summary

Counts = Mapping[Profile, int]

# Past so many, the values of a slice are counted together, and further names not at all.
OTHER_VALUES = "(others)"
_SLICE_VALUES_MAX = 100
_SLICE_NAMES_MAX = 50


@dataclass
class Period:
    id: str
    cases: CaseSet
    policy_digest: str = ""
    # When its first and last cases were received.
    first: Timestamp = ""
    last: Timestamp = ""
    # The sampling at its end, if any output has been left out; and the slices that were asked for.
    sampling: Sampling = Sampling()
    within: Slices | None = None

    def has_rates(self, total: Count, slices: Slices | None = None) -> bool:
        """False where sampling kept no random case that could stand for the outputs left out."""
        within = {**(self.within or {}), **(slices or {})}
        return stands_for_all(self.sampling, total.cases, total.weight, within)

    @cached_property
    def summary(self) -> Summary:
        summary = Summary()
        for profile, cases in self.cases.counts.items():
            summary.count(profile, cases)
            erred = [(g.grader, g.error_code) for g in profile.grades if g.error_code]
            summary.errors.update(dict.fromkeys(erred, cases))
        summary.error_messages = {error: self._first_message(*error) for error in summary.errors}
        summary.stands_for_all = self.has_rates(summary.total)
        return summary

    def marks(self) -> Counter[tuple[str, Mark]]:
        """Appeals and confirmed misses, by grader; those of the whole case, by "disposition"."""
        found: Counter[tuple[str, Mark]] = Counter()
        for profile, cases in self.cases.having(lambda profile: profile.marks).counts.items():
            found.update(dict.fromkeys(profile.marks, cases))
        return found

    def slices(self) -> dict[str, dict[str, Counts]]:
        """By name and value. Only the values with most cases are kept apart."""
        found: dict[str, dict[str, Counts]] = {}
        for name, rows in groupby(self.cases.by_slice(), key=lambda row: row[0]):
            rest: Counter[Profile] = Counter()
            # Summed on the way, since a slice such as a user's id has too many values to hold.
            values = (rest.update(counts) or (value, counts) for _, value, counts in rows)
            largest = nlargest(_SLICE_VALUES_MAX, values, key=lambda one: sum(one[1].values()))
            kept = dict(sorted(largest))
            for counts in kept.values():
                rest -= Counter(counts)
            found[name] = {**kept, OTHER_VALUES: rest} if rest else {**kept}
            if len(found) == _SLICE_NAMES_MAX:
                break
        return found

    def _first_message(self, grader: str, code: str) -> str:
        (case,) = self.cases.having(lambda one: (grader, "error", code) in one.grades).first(1)
        return case.decision.error_messages[grader]


class Waiting(Struct, frozen=True):
    cases: int
    # The age of the oldest.
    oldest_s: int | None

    @classmethod
    def of(cls, cases: CaseSet) -> "Waiting":
        ends = cases.extremes()
        age_s = max(0, round(times.seconds_between(ends[0], times.now()))) if ends else None
        return cls(cases.size(), age_s)


@lru_cache(maxsize=4096)
def period_id(profile: Profile) -> str:
    return digest([profile.versions, profile.period_start])[:8]


def periods_of(model: ReadModel, candidate: Candidate = EVERYTHING) -> list[Period]:
    """The period to show comes last: the latest, under the current contract if that has cases.

    With no decided case there is one period, which is empty.
    """
    decided, deployments = model.cases(candidate).decided(), model.deployments
    ranked = []
    for key, versions in {period_id(one): one.versions for one in decided.profiles()}.items():
        cases = decided.having(lambda profile, key=key: period_id(profile) == key)
        first, last = cases.extremes() or ("", "")
        sampling = deployments.sampling_at(last) if model.has_screened else Sampling()
        period = Period(key, cases, versions[0], first, last, sampling, candidate.slices)
        ranked.append((versions == deployments.current, last, key, period))
    return [period for *_, period in sorted(ranked)] or [Period("", decided)]


def queues_in(cases: CaseSet) -> dict[str, Waiting]:
    """By route, the queues in which a case waits. A queue spans periods."""
    routed = cases.having(lambda profile: profile.queues)
    routes = sorted({one.route for profile in routed.profiles() for one in profile.queues})
    return {
        route: Waiting.of(routed.having(lambda profile, route=route: profile.waits_in(route)))
        for route in routes
    }
