"""Finds a change in a rate as cases arrive (Shiryaev 1963; Roberts 1966; Pollak 1985).

The state is a few numbers in plain fields, so that it can be saved and taken up again.
"""

from math import log
from typing import Literal

from msgspec import Struct, field

from .intervals import lower_bound, upper_bound

# At or inside its baseline, a detector averages at most one false alarm in so many cases.
ALARM = 1e6
# A complete baseline is tight and so quick to alarm. It can spare false alarms for `Doubling`.
_SETTLED_ALARM = 3 * ALARM
# A fall is slow to show in any case, so it leaves most of the false alarms to be spent on a rise.
_FALL_ALARM = 10 * ALARM
# A baseline is drawn after each block of cases, tighter each time, and then stays.
BLOCK_CASES = 1000
BASELINE_CASES = 20_000

# With this much evidence a change may be under way, and must not be learned as normal.
_SUSPECT = 1e3
# The odds, in logs, at which the rate is taken to be back at its baseline.
_RECOVERED = log(1e4)

# A doubling is looked for at the end of each block, as having begun with one of this many.
_DOUBLING_BLOCKS = 30
_DOUBLING_ODDS = 10_000
# A few blocks at 1% can never give such odds, however many cases follow. So a doubling after the
# first blocks is tested once more, at lower odds; only once, as each look adds false alarms.
# `benchmarks/veto_rate.py` measures what this finds and costs.
_SECOND_LOOK_CASES = BASELINE_CASES + BLOCK_CASES
_FIRST_BLOCK_ODDS = 10


class Detector(Struct):
    """Weighs each alternative rate against the baseline, over every possible time of change."""

    baseline: float
    alternatives: list[float]
    evidence: list[float]

    @classmethod
    def of_rise(cls, baseline: float) -> "Detector":
        higher = [q for q in (3 * baseline, 10 * baseline) if q < 1] or [(1 + baseline) / 2]
        return cls(baseline, higher, [0.0] * len(higher))

    @classmethod
    def of_fall(cls, baseline: float) -> "Detector":
        return cls(baseline, [baseline / 4], [0.0])

    def add(self, hit: bool) -> float:
        """The mean evidence after this case."""
        p, evidence, total = self.baseline, self.evidence, 0.0
        for n, q in enumerate(self.alternatives):
            evidence[n] = r = (1 + evidence[n]) * (q / p if hit else (1 - q) / (1 - p))
            total += r
        return total / len(evidence)

    def log_odds_of_baseline(self, hit: bool) -> float:
        p, q = self.baseline, self.alternatives[0]
        return log(p / q if hit else (1 - p) / (1 - q))


class BlockEnd(Struct, frozen=True, array_like=True):
    hits: int = 0
    cases: int = 0


class Doubling(Struct):
    """Compares the cases since each block's end with all those before it.

    It needs no baseline, so it finds a rise that is too small to keep out of one being learned.
    """

    hits: int = 0
    cases: int = 0
    # The count at the end of each recent block.
    ends: list[BlockEnd] = []

    def add(self, hit: bool) -> BlockEnd | None:
        """The count before the rate doubled, if it has."""
        self.hits += hit
        self.cases += 1
        if self.cases % BLOCK_CASES:
            return None
        believed = [end for end in self.ends if self._log_odds(end) >= log(self._odds_needed(end))]
        self.ends = [*self.ends[1 - _DOUBLING_BLOCKS :], BlockEnd(self.hits, self.cases)]
        return max(believed, key=self._log_odds, default=None)

    def _log_odds(self, before: BlockEnd) -> float:
        """Given the number of hits, of their falling as they did if the rate doubled there."""
        weighted = before.cases + 2 * (self.cases - before.cases)
        return (self.hits - before.hits) * log(2) - self.hits * log(weighted / self.cases)

    def _odds_needed(self, before: BlockEnd) -> float:
        if self.cases != _SECOND_LOOK_CASES:
            return _DOUBLING_ODDS
        return min(_FIRST_BLOCK_ODDS * (before.cases / BLOCK_CASES) ** 4, _DOUBLING_ODDS)


class Drift(Struct):
    """Learns a rate's baseline, and tells while the rate has left it."""

    # What the baseline rests on, and the cases since that are not yet part of it.
    hits: int = 0
    cases: int = 0
    new_hits: int = 0
    new_cases: int = 0
    rise: Detector | None = None
    fall: Detector | None = None
    doubling: Doubling = field(default_factory=Doubling)
    # While a doubling lasts: the rate before it, against twice that.
    doubled: Detector | None = None
    change: Literal["rose", "fell"] | None = None
    # Page's (1954) sum, towards the baseline, since the change.
    recovery: float = 0.0

    @property
    def baseline(self) -> float | None:
        """None while it warms up."""
        return self.hits / self.cases if self.cases else None

    def add(self, hit: bool) -> None:
        if self.change:
            self._recover(hit)
            return
        risen = self.rise.add(hit) if self.rise else 0.0
        fallen = self.fall.add(hit) if self.fall else 0.0
        has_risen = risen >= (ALARM if self.cases < BASELINE_CASES else _SETTLED_ALARM)
        if has_risen or fallen >= _FALL_ALARM:
            self.change = "rose" if has_risen else "fell"
            self.new_hits = self.new_cases = 0
        elif before := self.doubling.add(hit):
            self._doubled_after(before)
        elif self.cases < BASELINE_CASES:
            self.new_hits += hit
            self.new_cases += 1
            if self.new_cases >= BLOCK_CASES and max(risen, fallen) < _SUSPECT:
                self._learn()

    def _doubled_after(self, before: BlockEnd) -> None:
        # Half a hit more keeps a rate of nothing above zero.
        rate = min((before.hits + 0.5) / before.cases, 0.49)
        self.change, self.doubled = "rose", Detector(rate, [2 * rate], [0.0])
        self.new_hits = self.new_cases = 0
        if before.cases < self.cases:  # The baseline has learned part of the rise.
            self.hits, self.cases = before.hits, before.cases
            self._learn()

    def _learn(self) -> None:
        """Each detector starts from the limit on its own side, so chance in these cases is not
        taken for a change later."""
        self.hits, self.cases = self.hits + self.new_hits, self.cases + self.new_cases
        self.new_hits = self.new_cases = 0
        upper, lower = upper_bound(self.hits, self.cases), lower_bound(self.hits, self.cases)
        self.rise = _continuing(Detector.of_rise(upper), self.rise) if upper < 1 else None
        self.fall = _continuing(Detector.of_fall(lower), self.fall) if lower > 0 else None

    def _recover(self, hit: bool) -> None:
        alarmed = self.doubled or (self.rise if self.change == "rose" else self.fall)
        assert alarmed
        self.recovery = max(0.0, self.recovery + alarmed.log_odds_of_baseline(hit))
        if self.recovery >= _RECOVERED:
            self.change, self.recovery, self.doubled = None, 0.0, None
            self.doubling = Doubling(self.hits, self.cases)
            for detector in filter(None, (self.rise, self.fall)):
                detector.evidence = [0.0] * len(detector.evidence)


def _continuing(new: Detector, old: Detector | None) -> Detector:
    if old and len(old.evidence) == len(new.evidence):
        new.evidence = old.evidence
    return new
