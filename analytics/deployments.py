"""Which contract was in force when, as the `policies` topic tells it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import msgspec

from ..graders.loading import logged_masker
from ..graders.masking import Masker
from ..policy.contract import ContractSpec
from ..policy.file import PolicyFile, Sampling, Sentinels
from ..policy.logged import logged_file, logged_policies
from ..policy.policy import Policy
from ..schemas.errors import UserError
from ..schemas.keys import MaskingKey
from ..schemas.records import Definition
from ..schemas.times import Timestamp
from .candidate import Candidate

# A policy's digest, and each grader's name and version. Rates are pooled only within one.
Versions = tuple[str, tuple[tuple[str, str], ...]]


def versions_for(contract: ContractSpec) -> Versions:
    return contract.policy.ref.digest, tuple(sorted((g.name, g.version) for g in contract.specs))


def differences(old: Versions, new: Versions) -> list[str]:
    """The names of the graders that differ, with "the policy" first if that differs too."""
    graders = sorted({name for name, _ in set(old[1]) ^ set(new[1])})
    return ["the policy", *graders] if old[0] != new[0] else graders


@dataclass(frozen=True)
class Deployment:
    at: Timestamp
    versions: Versions
    file: PolicyFile


@dataclass(frozen=True)
class Deployments:
    definitions: Sequence[Definition]
    # Oldest first. It is empty until a worker has started.
    history: Sequence[Deployment]
    policies: Mapping[str, Policy]
    masker: Masker
    # Masks ids and slices as the log's plans have them.
    keyed_masker: Masker

    @classmethod
    def of(cls, definitions: Sequence[Definition], key: MaskingKey | None = None) -> Self:
        policies = logged_policies(definitions).by_digest
        history, graders = [], {}
        for one in definitions:
            if one.kind == "grader":
                graders[one.name] = one.digest
            elif one.digest in policies:
                names = policies[one.digest].rules.severities
                versions = tuple(sorted((name, graders.get(name, "")) for name in names))
                history.append(Deployment(one.at, (one.digest, versions), _file_of(one)))
        masker = logged_masker(definitions)
        return cls(definitions, history, policies, masker, masker.keyed(key))

    @property
    def current(self) -> Versions | None:
        return self.history[-1].versions if self.history else None

    @property
    def sentinels(self) -> Sentinels | None:
        return self.history[-1].file.sentinels if self.history else None

    @property
    def negative_at_most(self) -> dict[str, float]:
        """By the name of feedback, as the latest policy has it."""
        scales = self.history[-1].file.feedback if self.history else {}
        return {name: scale.negative_at_most for name, scale in scales.items()}

    @property
    def current_since(self) -> Timestamp:
        """When the current contract first replaced another. It is empty if it replaced none."""
        own = [one for one in self.history if one.versions == self.current]
        return own[0].at if own and own[0] is not self.history[0] else ""

    @property
    def switched_at(self) -> Timestamp:
        """When the contract last changed. It differs from `current_since` after a rollback."""
        switches = (b.at for a, b in pairwise(self.history) if a.versions != b.versions)
        return max(switches, default="")

    def policy(self, digest: str) -> Policy:
        if digest not in self.policies:
            raise UserError(
                f"The policy {digest} made decisions, but the log does not hold it as it was. "
                '"vetoline replay" shows what is damaged.'
            )
        return self.policies[digest]

    def samplings_during(self, candidate: Candidate) -> list[Sampling]:
        """Each sampling that the current contract used while the candidate was received."""
        since = max(candidate.since or "", self.current_since)
        later = (one for one in self.history if one.at > since and candidate.has_time(one.at))
        own = (one.file.sampling for one in later if one.versions == self.current)
        return [self.sampling_at(since), *own]

    def sampling_at(self, at: Timestamp) -> Sampling:
        """The sampling in force at this time. It can change while the digest stays the same."""
        for deployment in reversed(self.history):
            if deployment.at <= at or deployment is self.history[0]:
                return deployment.file.sampling
        return Sampling()


def _file_of(logged: Definition) -> PolicyFile:
    try:
        return msgspec.convert(logged_file(logged), PolicyFile)
    except (KeyError, msgspec.ValidationError):
        raise UserError("The log has a policy from a newer release. Upgrade vetoline.") from None
