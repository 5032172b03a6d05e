"""Finds the vetoes that the new version has and the old one has not."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple, Self

from ....analytics.decided import decided_cases
from ....analytics.profiles import Profile
from ....graders.objections import objects_in
from ....policy.precedence import is_veto
from ....schemas.jsontext import as_text
from ....schemas.records import Decision, Reason
from ...gate.blind_spots import is_missed
from .pairing import Pair, PairableCase
from .rates import TurnGroups, unpaired_change
from .result import NewVeto
from .sides import VersionCases

_IDS_MAX = 100


class _Veto(NamedTuple):
    reason: Reason
    # One thing that its grader found, such as "forbidden delete_account" or "github_token".
    fault: str | None = None


class _Vetoed(NamedTuple):
    id: str
    vetoes: set[_Veto]


class Vetoes:
    def __init__(self, old: VersionCases, new: VersionCases) -> None:
        self._old, self._new = old, new
        self._reasons = cache(partial(_reasons, new.vetoing))
        # By case key, the vetoes with their faults.
        self._old_faults: dict[str, _Vetoed] = {}
        self._new_faults: dict[str, _Vetoed] = {}

    @classmethod
    async def of(cls, old: VersionCases, new: VersionCases) -> Self:
        """Faults are read from the log, and only for the reasons that both versions have."""
        found = cls(old, new)
        if shared := found._reasons_in(old) & found._reasons_in(new):
            found._old_faults = await _read_faults(old, shared)
            found._new_faults = await _read_faults(new, shared)
        return found

    def new_in(self, now: PairableCase, was: PairableCase | None) -> set[_Veto]:
        """Those that its partner has not, or has only for other faults."""
        had = self._reasons(was.profile, was.objected) if was else set()
        found = {_Veto(reason) for reason in self._reasons(now.profile, now.objected) - had}
        if was and (own := self._new_faults.get(now.key)) and was.key in self._old_faults:
            found |= {x for x in own.vetoes - self._old_faults[was.key].vetoes if x.reason in had}
        return found

    def new_in_pairs(
        self, news: Sequence[PairableCase], pairs: Sequence[Pair]
    ) -> Iterator[NewVeto]:
        partners = {now.key: was for was, now in pairs}
        return _by_reason(_Vetoed(x.id, self.new_in(x, partners.get(x.key))) for x in news)

    def new_or_commoner(self, every: TurnGroups, polled: bool) -> Iterator[NewVeto]:
        """The vetoes that the old version never has, or is shown to have less often."""
        had, has = self._reasons_in(self._old), self._reasons_in(self._new)
        seen = {veto for case in self._old_faults.values() for veto in case.vetoes}
        unseen = (_Vetoed(case.id, case.vetoes - seen) for case in self._new_faults.values())
        found = {(one.reason, one.grader): one for one in _by_reason(unseen)}
        for one in has:

            def holds(profile: Profile, reason: Reason = one) -> bool:
                return reason in self._reasons(profile)

            if one not in had or unpaired_change(every, holds, polled, len(has)).low > 0:
                cases = self._new.cases.having(holds)
                ids = [case.decision.case_id for case in cases.first(_IDS_MAX)]
                found.pop((one.code, one.grader), None)
                yield NewVeto(reason=one.code, grader=one.grader, count=cases.size(), case_ids=ids)
        yield from found.values()

    def _reasons_in(self, side: VersionCases) -> set[Reason]:
        return {reason for profile in side.cases.counts for reason in self._reasons(profile)}


def _reasons(
    vetoing: Sequence[str], profile: Profile, objected: Collection[str | None] = ()
) -> set[Reason]:
    """A case's vetoes, including any that people found a grader to have missed."""
    missed = (name for name in vetoing if is_missed(profile, name, objected))
    own = set(filter(is_veto, profile.reasons)) if profile.vetoed else set()
    return own | {Reason("confirmed_miss", "label", name) for name in missed}


async def _read_faults(side: VersionCases, reasons: Collection[Reason]) -> dict[str, _Vetoed]:
    vetoed = side.cases.having(lambda profile: profile.vetoed)
    return {
        decision.case_key: _Vetoed(decision.case_id, set(_faults(decision, reasons)))
        async for batch in decided_cases(side.log, side.model, vetoed)
        for decision, *_ in batch
    }


def _faults(decision: Decision, reasons: Collection[Reason]) -> Iterator[_Veto]:
    """Only what the graders' settings name, since values and messages differ from case to case."""
    evidence = {grade.grader: grade.evidence for grade in decision.grades}
    for reason in filter(reasons.__contains__, decision.reasons):
        own = evidence.get(reason.grader or "", {})
        for one in (*objects_in(own.get("findings")), *objects_in(own.get("violations"))):
            path = one.get("path") if one.get("rule") == "arguments" else None
            parts = filter(None, [one.get("rule"), one.get("tool"), path])
            yield _Veto(reason, " ".join(map(as_text, parts)))


def _by_reason(cases: Iterable[_Vetoed]) -> Iterator[NewVeto]:
    ids, faults = defaultdict[Reason, list[str]](list), defaultdict[Reason, set[str]](set)
    for case in cases:
        for reason in {veto.reason for veto in case.vetoes}:
            ids[reason].append(case.id)
            faults[reason] |= {x.fault for x in case.vetoes if x.reason == reason and x.fault}
    for one, own in ids.items():
        yield NewVeto(
            reason=one.code,
            grader=one.grader,
            count=len(own),
            case_ids=own[:_IDS_MAX],
            faults=sorted(faults[one]),
        )
