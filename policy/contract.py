"""A release contract: the graders that measure, and the policy that says what it means."""

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ..graders.base import AnyGrader, Check, IsolatedCheck, Judge
from ..graders.loading import masker_for
from ..graders.spec import GraderSpec
from ..schemas.records import Case, Definition
from ..schemas.times import Timestamp
from .file import PolicyFile
from .policy import Policy
from .rules import compile_rules
from .sampling import keeps_all


class ContractSpec:
    """A contract as the log describes it. It can decide, but has no graders to run."""

    def __init__(self, specs: Sequence[GraderSpec], file: PolicyFile | None = None) -> None:
        """With no policy file, every grader is required."""
        self.specs = list(specs)
        self.file = file or PolicyFile("default", [spec.name for spec in specs])
        owners = {spec.name: spec.owner for spec in specs if spec.owner}
        self.policy = Policy(self.file.policy_id, compile_rules(self.file, specs), owners)
        # A digest of the policy file's path, by which the gate tells an edited file from another.
        self.origin: str | None = None

    def definitions(self, at: Timestamp) -> list[Definition]:
        """The records that must be in the log before any plan that names these versions."""
        body = {
            "rules": msgspec.to_builtins(self.policy.rules),
            "owners": self.policy.owners,
            "file": msgspec.to_builtins(self.file),
            "origin": self.origin,
        }
        ref = self.policy.ref
        policy = Definition(kind="policy", name=ref.id, digest=ref.digest, body=body, at=at)
        return [*(spec.to_definition(at) for spec in self.specs), policy]


class Contract(ContractSpec):
    def __init__(self, graders: Sequence[AnyGrader], file: PolicyFile | None = None) -> None:
        super().__init__([grader.spec for grader in graders], file)
        self.graders = list(graders)
        self.masker = masker_for(graders)
        self.checks = [g for g in graders if isinstance(g, Check | IsolatedCheck)]
        self.judges: list[Judge[Any]] = [g for g in graders if isinstance(g, Judge)]
        vetoing = self.policy.rules.vetoing()
        self.vetoing_checks = [check for check in self.checks if check.name in vetoing]
        self.reads_sample = any(grader.reads_sample for grader in graders)
        # The cases in the policy's sentinels file, which whoever reads files puts here.
        self.sentinels: list[Case] = []

    def unsampled(self) -> "Contract":
        """The same, but it grades every output."""
        if keeps_all(self.file.sampling):
            return self
        everything = replace(self.file.sampling, rate=1.0, by_slice={})
        return Contract(self.graders, replace(self.file, sampling=everything))

    def only(self, graders: Sequence[AnyGrader]) -> "Contract":
        """Some of its graders, all required, seeing each case as they would in the whole."""
        part = Contract(graders)
        part.masker, part.reads_sample, part.file = self.masker, self.reads_sample, self.file
        return part

    async def close(self) -> None:
        for check in self.checks:
            await check.close()
