"""Tries a contract on cases without calling a judge: what would err, and what would it cost?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...graders.panel import Panel
from ...policy.contract import Contract
from ...policy.precedence import is_unreported
from ...policy.sampling import rate_for
from ...schemas import times
from ...schemas.records import Case
from ...streams.stages.checks import check_cases
from ...streams.stages.intake import is_always_kept


@dataclass
class GraderProblem:
    cases: int
    example: str
    message: str


@dataclass
class Demand:
    """The expected use of judges. The cost is None if a model's price is not known."""

    calls: float = 0
    tokens: float = 0
    cost_usd: float | None = 0

    def add(self, calls: int, tokens: int, cost_usd: float | None, share: float) -> None:
        self.calls += calls * share
        self.tokens += tokens * share
        known = self.cost_usd is not None and cost_usd is not None
        self.cost_usd = (self.cost_usd or 0) + (cost_usd or 0) * share if known else None


@dataclass
class Trial:
    contract: Contract
    cases: int = 0
    # By (grader, error code).
    problems: dict[tuple[str, str], GraderProblem] = field(default_factory=dict)
    outcomes: Counter[tuple[str, str | None]] = field(default_factory=Counter)
    # At the policy's sampling rates.
    sampled: Demand = field(default_factory=Demand)
    # Of the cases that `sampling.rate` decides, as if it were 1; and of the rest, as they are.
    at_general_rate: Demand = field(default_factory=Demand)
    at_fixed_rates: Demand = field(default_factory=Demand)

    async def add(self, cases: Sequence[Case]) -> None:
        plans, requests = await check_cases(self.contract, cases, times.now())
        self.cases += len(cases)
        for plan in plans:
            for grade in plan.grades:
                self.outcomes[grade.grader, grade.label] += 1
                if grade.status == "error" and not is_unreported(grade):
                    first = GraderProblem(0, plan.case_id, grade.evidence["message"])
                    self.problems.setdefault(
                        (grade.grader, grade.evidence["code"]), first
                    ).cases += 1
        panel = Panel(self.contract.graders, self.contract.masker)
        sampling = self.contract.file.sampling
        slices = {case.case_key: case.slices for case in cases}
        vetoing = {check.name for check in self.contract.vetoing_checks}
        always_kept = {
            plan.case_key
            for plan in plans
            if is_always_kept(self.contract, [g for g in plan.grades if g.grader in vetoing])
        }
        for request in requests:
            calls, tokens_in, tokens_out, cost_usd = panel.estimate(request)
            asked = calls, tokens_in + tokens_out, cost_usd
            own, is_kept = slices[request.case_key], request.case_key in always_kept
            rate = 1 if is_kept else rate_for(sampling, own)
            self.sampled.add(*asked, rate)
            if is_kept or any(own.get(name) in rates for name, rates in sampling.by_slice.items()):
                self.at_fixed_rates.add(*asked, rate)
            else:
                self.at_general_rate.add(*asked, 1)

    def rate_that_fits(self, outputs_per_hour: float) -> float | None:
        """The highest `sampling.rate` within the caps, with the slices' own rates as they are.

        None if there is no cap, or it is on a cost that is not known.
        """
        sampling, scale = self.contract.file.sampling, outputs_per_hour / self.cases
        general, fixed = self.at_general_rate, self.at_fixed_rates
        rates = []
        for cap, full, taken in (
            (sampling.max_judge_calls_per_hour, general.calls, fixed.calls),
            (sampling.max_judge_cost_per_hour, general.cost_usd, fixed.cost_usd),
        ):
            if cap is not None:
                if full is None or taken is None:
                    return None
                left = cap - taken * scale
                rates.append(max(0, min(1, left / (full * scale))) if full else float(left >= 0))
        return min(rates, default=None)
