"""The question that the gate is asked, and what the read model holds on it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ...analytics.candidate import Candidate
from ...analytics.case_set import CaseSet
from ...analytics.deployments import versions_for
from ...analytics.model import ReadModel
from ...analytics.profiles import Profile
from ...policy.contract import ContractSpec
from ...policy.file import Gate
from ...schemas.alerts import FREEZE, LOST
from .audit import Counting
from .parts import EVERY_VALUE, parts_of

EXAMPLES_MAX = 10


class GateQuestion(NamedTuple):
    candidate: Candidate
    # Slices of which every value must clear by itself, besides those that the policy names.
    each: Sequence[str] = ()
    # Without a file, the logged graders or policy are taken.
    graders: Path | None = None
    policy: Path | None = None
    judge_model: str | None = None
    # False if a run was named, which a later `grade` cannot be mistaken for.
    wants_latest: bool = True
    # True if nobody named the policy file, and it was only found at hand.
    found_policy: bool = False
    # Which cases a message may name as examples.
    may_name: Callable[[Profile], bool] = lambda _: True


class GateEvidence:
    """Its sets of cases can be queried only while the model is open."""

    def __init__(
        self, model: ReadModel, contract: ContractSpec, asked: GateQuestion, not_taken_in: int
    ) -> None:
        self.model, self.contract, self.asked = model, contract, asked
        self.gate, self.rules = contract.file.gate, contract.policy.rules
        self.candidate = candidate = asked.candidate
        self.versions = current = model.deployments.current or versions_for(contract)

        every = model.cases(candidate)
        self.current = every.having(lambda case: case.is_pending or case.versions == current)
        self.earlier = every.decided().having(lambda case: case.versions != current)
        # Workers with other files, such as a canary, may have decided a part of its traffic.
        beside = every.decided().received(model.deployments.current_since, None).profiles()
        deciding = {current, *(case.versions for case in beside)}
        self.live = every.decided().having(lambda case: case.versions in deciding)
        self.vetoed = self.live.having(lambda case: case.vetoed)
        unsliced = model.cases(replace(candidate, slices={}))
        self.live_in_any_slice = unsliced.having(lambda case: case.versions in deciding)

        # The bound begins again at the monitor's last freeze. A person's could erase failures.
        frozen = (freeze.alert for freeze in model.alerts.freezes.values())
        changes = (x for x in frozen if x.kind not in (FREEZE, LOST) and candidate.has_time(x.at))
        self.last_change = max(changes, key=lambda alert: alert.at, default=None)
        since = self.last_change.at if self.last_change else ""
        each, self.graders = _slices_to_clear(self.gate, asked), Counting.of(contract)
        self.parts = parts_of(self.current, each, self.graders, since, self.gate.count_copies)

        # Nobody knows the slices of these outputs, so they count against every part.
        self.unreadable = model.unreadable_outputs(candidate)
        self.skipped = model.skipped_outputs(candidate)
        self.ungraded = self.unreadable + sum(self.skipped.values())
        self.not_taken_in = not_taken_in
        self.screened = model.screened(current[0], candidate)
        self.samplings = model.deployments.samplings_during(candidate)
        self.failed_calls = model.failed_calls(candidate)
        self.vetoes, self.expired = self.vetoed.size(), model.expired_decisions

    def examples(self, cases: CaseSet) -> str:
        """Such as ": t-17, t-20 and 31 more"; or nothing."""
        named = cases.having(self.asked.may_name).first(EXAMPLES_MAX)
        ids, more = ", ".join(case.decision.case_id for case in named), cases.size() - len(named)
        return ids and f": {ids}" + f" and {more:,} more" * bool(more)


def _slices_to_clear(gate: Gate, asked: GateQuestion) -> dict[str, list[str]]:
    """Values that are selected together must each clear, or a large one would carry a small."""
    slices = gate.slices | {name: [*gate.slices.get(name, []), EVERY_VALUE] for name in asked.each}
    for name, values in asked.candidate.slices.items():
        if len(values) > 1 or name in slices:
            slices[name] = list(values)
    return slices
