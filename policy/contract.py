"""A release contract: the graders that measure, and the policy that says what it means."""

from collections.abc import Sequence
from typing import Any

import msgspec

from ..graders.base import AnyGrader, Check, IsolatedCheck, Judge
from ..graders.loading import masker_for
from ..graders.masking import Masker
from ..schemas.records import Case, Definition
from ..schemas.times import Timestamp
from .file import PolicyFile
from .policy import Policy
from .rules import compile_rules


class Contract:
    def __init__(self, graders: Sequence[AnyGrader], file: PolicyFile | None = None) -> None:
        """With no policy file, every grader is required."""
        self.graders = list(graders)
        self.file = file or PolicyFile("default", [grader.name for grader in graders])
        owners = {g.name: g.settings.owner for g in graders if g.settings.owner}
        self.policy = Policy(self.file.policy_id, compile_rules(self.file, graders), owners)
        self.masker = masker_for(graders)
        self.checks = [g for g in graders if isinstance(g, Check | IsolatedCheck)]
        self.judges: list[Judge[Any]] = [g for g in graders if isinstance(g, Judge)]
        vetoing = self.policy.rules.vetoing()
        self.vetoing_checks = [check for check in self.checks if check.name in vetoing]
        self.reads_sample = any(grader.reads_sample for grader in graders)
        # The cases in the policy's sentinels file, which whoever reads files puts here.
        self.sentinels: list[Case] = []

    def only(self, graders: Sequence[AnyGrader]) -> "Contract":
        """Some of its graders, all required, seeing each case as they would in the whole."""
        part = Contract(graders)
        part.masker, part.reads_sample, part.file = self.masker, self.reads_sample, self.file
        return part

    def definitions(self, at: Timestamp) -> list[Definition]:
        """What must be in the log before any plan that names these versions."""
        secrets = Masker()
        graders = [
            Definition(
                kind="grader",
                name=grader.name,
                digest=grader.version,
                body={
                    "settings": secrets.value(grader.definition()),
                    "reads": secrets.value({k: t.source for k, t in grader.reads.items()}),
                    "depends_on": secrets.value(grader.depends_on()),
                },
                at=at,
            )
            for grader in self.graders
        ]
        body = {
            "rules": msgspec.to_builtins(self.policy.rules),
            "owners": self.policy.owners,
            "file": msgspec.to_builtins(self.file),
        }
        ref = self.policy.ref
        policy = Definition(kind="policy", name=ref.id, digest=ref.digest, body=body, at=at)
        return [*graders, policy]

    async def close(self) -> None:
        for check in self.checks:
            if isinstance(check, IsolatedCheck):
                await check.close()
