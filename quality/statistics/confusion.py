"""People's verdicts against a grader's. Only `pass` and `fail` are decisions."""

from collections.abc import Mapping
from typing import Literal, Self

from msgspec import Struct

from .agreement import Figure, cohen_kappa
from .intervals import Rate, rate

# `error` is a call or a template that failed, and `invalid` a reply that held no verdict.
Outcome = Literal["pass", "fail", "abstain", "invalid", "error", "skipped"]

NO_FAILS = "it decided no case labelled fail"
NO_PASSES = "it decided no case labelled pass"


class Confusion(Struct, frozen=True):
    """The grader's outcomes on the cases that people passed, and on those that they failed."""

    human_pass: dict[Outcome, int] = {}
    human_fail: dict[Outcome, int] = {}

    @classmethod
    def of(cls, counts: Mapping[tuple[str, Outcome], int]) -> Self:
        """From the count of each (people's verdict, outcome)."""
        ordered = sorted(counts.items())
        return cls(
            {outcome: n for (truth, outcome), n in ordered if truth == "pass"},
            {outcome: n for (truth, outcome), n in ordered if truth == "fail"},
        )

    @property
    def labelled(self) -> int:
        return sum(self.human_pass.values()) + sum(self.human_fail.values())

    @property
    def decided(self) -> int:
        return self.count("pass") + self.count("fail")

    @property
    def agreeing(self) -> int:
        return self.human_pass.get("pass", 0) + self.human_fail.get("fail", 0)

    def count(self, outcome: Outcome) -> int:
        return self.human_pass.get(outcome, 0) + self.human_fail.get(outcome, 0)

    def false_accept_rate(self) -> Rate:
        wrong = self.human_fail.get("pass", 0)
        return rate(wrong, wrong + self.human_fail.get("fail", 0), NO_FAILS)

    def false_reject_rate(self) -> Rate:
        wrong = self.human_pass.get("fail", 0)
        return rate(wrong, wrong + self.human_pass.get("pass", 0), NO_PASSES)

    def kappa(self) -> Figure:
        sides = {"pass": self.human_pass, "fail": self.human_fail}
        return cohen_kappa(
            {
                (truth, outcome): n
                for truth, side in sides.items()
                for outcome, n in side.items()
                if outcome in sides
            }
        )
