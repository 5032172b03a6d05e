"""One version's cases in a read model, and what a comparison needs to know of them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from ....analytics.candidate import Candidate
from ....analytics.case_set import CaseSet
from ....analytics.deployments import Versions
from ....analytics.model import ReadModel
from ....analytics.periods import periods_of
from ....analytics.summary import total_of
from ....graders.masking import Masker
from ....schemas.errors import UserError
from ....schemas.jsontext import Json, as_text
from ....schemas.records import DISPOSITIONS, Case
from ....schemas.topics import Topic
from ....streams.log import Log
from .pairing import PairableCase, request_digest, request_in
from .rates import has_passed
from .result import ComparedVersion

_LOADED_AT_ONCE = 2000
_TEXT_CHARS_MAX = 400


class CaseTexts(NamedTuple):
    input: str | None = None
    output: str | None = None


@dataclass(frozen=True)
class VersionCases:
    name: str
    log: Log
    model: ReadModel
    candidate: Candidate
    versions: Versions
    # Those under `versions`, and those that are pending.
    cases: CaseSet
    has_rates: bool

    @classmethod
    def of(
        cls,
        name: str,
        log: Log,
        model: ReadModel,
        candidate: Candidate,
        versions: Versions | None = None,
    ) -> "VersionCases":
        """With no `versions`, those of the period that `report` would show."""
        *_, period = periods_of(model, candidate)
        if not (profiles := period.cases.profiles()):
            raise UserError(f"{name} has no decided case{candidate.described()}.")
        versions = versions or profiles[0].versions
        cases = model.cases(candidate).having(lambda p: p.is_pending or p.versions == versions)
        has_rates = period.has_rates(total_of(cases.decided().counts))
        return cls(name, log, model, candidate, versions, cases, has_rates)

    @property
    def is_sampled(self) -> bool:
        return not self.has_rates or any(one.probability < 1 for one in self.cases.counts)

    @property
    def ungraded(self) -> int:
        """The outputs that never became cases. Having no slices, they may be its own."""
        skipped = sum(self.model.skipped_outputs(self.candidate).values())
        return self.model.unreadable_outputs(self.candidate) + skipped

    @property
    def failed_calls(self) -> int:
        return self.model.failed_calls(self.candidate)

    @property
    def incomplete(self) -> CaseSet:
        return self.cases.decided().having(lambda one: has_passed(one) is None)

    def counted(self, paired: Sequence[PairableCase]) -> ComparedVersion:
        counts, dispositions = self.cases.counts, Counter[str]()
        for profile, cases in counts.items():
            dispositions[profile.disposition] += cases
        unpaired = Counter(counts) - Counter(one.profile for one in paired) if paired else Counter()
        return ComparedVersion(
            name=self.name,
            cases=self.cases.size(),
            dispositions={name: dispositions[name] for name in (*DISPOSITIONS, "pending")},
            vetoed=sum(n for one, n in counts.items() if one.vetoed),
            incomplete=self.incomplete.size(),
            outputs=total_of(counts).weight,
            unpaired=unpaired.total(),
            unpaired_not_passed=sum(n for one, n in unpaired.items() if not has_passed(one)),
        )


async def pairable_cases(
    sides: Sequence[VersionCases], slice_names: Collection[str]
) -> list[list[PairableCase]]:
    """Each side's decided cases, oldest first."""
    numbers = [side.cases.decided().numbers(-1) for side in sides]
    # Equal values are held once.
    once = cache(lambda value: value)
    found = [
        {
            one.case_key: PairableCase(
                one.decision.case_id,
                one.case_key,
                one.conversation_id,
                None,
                one.decision.content_key,
                once(tuple(once(p) for p in sorted(one.slices.items()) if p[0] in slice_names)),
                one.profile,
            )
            for start in range(0, len(own), _LOADED_AT_ONCE)
            for one in side.model.numbered(own[start : start + _LOADED_AT_ONCE])
        }
        for side, own in zip(sides, numbers, strict=True)
    ]
    # The read model keeps nothing of a request, so these come from the log.
    for log in dict.fromkeys(side.log for side in sides):
        in_log = [own for side, own in zip(sides, found, strict=True) if side.log is log]
        async for entries in log.read(Topic.CASES):
            for _, _, case in entries:
                for own in in_log:
                    if known := own.get(case.case_key):
                        own[case.case_key] = known._replace(request=request_digest(case.item))
    return [list(own.values()) for own in found]


async def texts_of(side: VersionCases, keys: Collection[str]) -> dict[str, CaseTexts]:
    found: dict[str, CaseTexts] = {}
    if not keys:
        return found
    async for entries in side.log.read(Topic.CASES):
        for _, _, case in entries:
            if case.case_key in keys:
                found[case.case_key] = _texts(case, side.model.deployments.masker)
        if len(found) == len(keys):
            break
    return found


def _texts(case: Case, masker: Masker) -> CaseTexts:
    def shown(value: Json) -> str:
        text = as_text(own.value(value))
        return text if len(text) <= _TEXT_CHARS_MAX else f"{text[:_TEXT_CHARS_MAX]}…"

    own, request = masker.for_case(case), request_in(case.item)
    output = case.sample.get("output_text") or case.sample.get("output_tools") or ""
    return CaseTexts(shown(request) if request else None, shown(output))
