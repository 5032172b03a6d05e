"""People's verdicts against a grader's. Only `pass` and `fail` are decisions."""

from typing import Literal

from msgspec import Struct

# `error` is a call or a template that failed, and `invalid` a reply that held no verdict.
Outcome = Literal["pass", "fail", "abstain", "invalid", "error", "skipped"]

NO_FAILS = "it decided no case labelled fail"
NO_PASSES = "it decided no case labelled pass"


class Confusion(Struct, frozen=True):
    """The grader's outcomes on the cases that people passed, and on those that they failed."""

    human_pass: dict[Outcome, int] = {}
    human_fail: dict[Outcome, int] = {}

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
