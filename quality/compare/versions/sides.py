"""One version's cases in a read model, and what a comparison needs to know of them."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache

from ....analytics.candidate import Candidate
from ....analytics.deployments import Versions
from ....analytics.model import ReadModel
from ....analytics.objections import standing_objections
from ....analytics.periods import periods_of
from ....analytics.requests import request_in
from ....analytics.summary import total_of
from ....schemas.errors import UserError
from ....schemas.jsontext import Json, as_text
from ....schemas.records import DISPOSITIONS
from ....schemas.topics import Topic
from ....streams.log import Log
from .pairing import PairableCase, request_digest
from .rates import has_passed
from .result import ComparedVersion

_LOADED_AT_ONCE = 2000
_TEXT_CHARS_MAX = 400


class VersionCases:
    def __init__(
        self,
        name: str,
        log: Log,
        model: ReadModel,
        candidate: Candidate,
        versions: Versions | None = None,
    ) -> None:
        """With no `versions`, those of the period that `report` would show."""
        self.name, self.log, self.model, self.candidate = name, log, model, candidate
        *_, period = periods_of(model, candidate)
        if not (profiles := period.cases.profiles()):
            raise UserError(f"{name} has no decided case{candidate.described()}.")
        self.versions = own = versions or profiles[0].versions
        self.cases = model.cases(candidate).having(lambda x: x.is_pending or x.versions == own)
        self.incomplete = self.cases.decided().having(lambda one: has_passed(one) is None)
        self.has_rates = period.has_rates(total_of(self.cases.decided().counts))
        # These never became cases. Having no slices, they may be this version's.
        self.failed_calls = model.failed_calls(candidate)
        self.unreadable = model.unreadable_outputs(candidate)
        self.skipped = model.skipped_outputs(candidate)
        self.ungraded = self.unreadable + sum(self.skipped.values())

    @property
    def vetoing(self) -> list[str]:
        return self.model.deployments.policy(self.versions[0]).rules.vetoing()

    @property
    def is_sampled(self) -> bool:
        return not self.has_rates or any(one.probability < 1 for one in self.cases.counts)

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
    objections = await standing_objections(sides[-1].model, sides[-1].log, sides[-1].vetoing)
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
                tuple(objections.get(one.decision.content_key or "", ())),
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


async def texts_of(side: VersionCases, keys: Collection[str]) -> dict[str, tuple[str | None, str]]:
    """By case key, the start of its request and of its output, masked."""
    found = {}
    if not keys:
        return found
    async for entries in side.log.read(Topic.CASES):
        for _, _, case in entries:
            if case.case_key in keys:
                masker, request = (
                    side.model.deployments.masker.for_case(case),
                    request_in(case.item),
                )
                output = case.sample.get("output_text") or case.sample.get("output_tools") or ""
                asked = _start(masker.value(request)) if request else None
                found[case.case_key] = asked, _start(masker.value(output))
        if len(found) == len(keys):
            break
    return found


def _start(value: Json) -> str:
    text = as_text(value)
    return text if len(text) <= _TEXT_CHARS_MAX else f"{text[:_TEXT_CHARS_MAX]}…"
