"""The question that the gate is asked, and the cases of the read model that it is about."""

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
from ...schemas.alerts import FREEZE, LOST

_EXAMPLES_MAX = 10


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


class GateCases:
    """Use it while the model is locked."""

    def __init__(self, model: ReadModel, contract: ContractSpec, asked: GateQuestion) -> None:
        self.model, self.contract, self.asked = model, contract, asked
        self.versions = current = model.deployments.current or versions_for(contract)
        every = model.cases(asked.candidate)
        # Workers with other files, such as a canary, may have decided a part of its traffic.
        beside = every.decided().received(model.deployments.current_since, None).profiles()
        deciding = {current, *(case.versions for case in beside)}
        self.current = every.having(lambda case: case.is_pending or case.versions == current)
        self.earlier = every.decided().having(lambda case: case.versions != current)
        # Those of every contract that is still deciding: the candidate's, and those of any slice.
        self.live = every.decided().having(lambda case: case.versions in deciding)
        unsliced = model.cases(replace(asked.candidate, slices={}))
        self.live_in_any_slice = unsliced.having(lambda case: case.versions in deciding)
        # The bound begins again at the monitor's last freeze. A person's could erase failures.
        frozen = (freeze.alert for freeze in model.alerts.freezes.values())
        changes = (
            x for x in frozen if x.kind not in (FREEZE, LOST) and asked.candidate.has_time(x.at)
        )
        self.last_change = max(changes, key=lambda alert: alert.at, default=None)

    def examples(self, cases: CaseSet) -> str:
        """Such as ": t-17, t-20 and 31 more"; or nothing."""
        named = cases.having(self.asked.may_name).first(_EXAMPLES_MAX)
        ids, more = ", ".join(case.decision.case_id for case in named), cases.size() - len(named)
        return ids and f": {ids}" + f" and {more:,} more" * bool(more)
