"""Compares two versions' cases: their rates, their vetoes, and the pairs that flipped."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from ....analytics.deployments import differences
from ....analytics.profiles import Profile
from ....policy.precedence import is_veto
from ....reporting.wording import counted
from ....schemas.errors import UserError
from ....schemas.records import Reason
from .pairing import Pair, PairableCase, groups_of, pairs_of
from .rates import ComparedTurn, PassRates, TurnGroups, has_passed
from .result import FlippedCase, FlippedSide, NewVeto, UnequalMix, VersionComparison, Winner
from .sides import CaseTexts, VersionCases, pairable_cases, texts_of

# Pairing holds every case in memory, and so many decide well enough without it.
PAIRED_CASES_MAX = 200_000
_SLICE_VALUES_MAX = 100
_VETO_IDS_MAX = 100
_FLIPS_WITH_TEXT_MAX = 500


async def compare_sides(old: VersionCases, new: VersionCases) -> VersionComparison:
    if changed := differences(old.versions, new.versions):
        raise UserError(
            f"{old.name} and {new.name} were not graded alike: {', '.join(changed)} changed in "
            'between. Grade both again, as "vetoline compare OLD_FILE NEW_FILE" does.'
        )
    polled = any(not side.log.is_finished() for side in (old, new))
    names, too_fine = _slice_names(old, new)
    pairs = await _pairs(old, new, names)
    history = new.model.deployments.history
    groups = groups_of(pairs, bool(history) and history[-1].file.gate.count_copies)
    turns = groups.items() if pairs else _unpaired(old, new, names)
    rates = PassRates(turns, paired=bool(pairs), polled=polled)

    overall, slices, vetoes = rates.overall(), rates.slices(), _new_vetoes(old, new, pairs)
    mixes = [] if pairs else list(rates.unequal_mixes())
    is_open = overall.verdict == "undecided" and not vetoes
    regressions, improvements = await _flips(old, new, pairs)
    counts = old.counted([one for one, _ in pairs]), new.counted([one for _, one in pairs])
    gaps = (
        [*new.gaps("the log")] if old.log is new.log else [*old.gaps(old.name), *new.gaps(new.name)]
    )
    gaps += (
        f"{one.name} has {counted(one.incomplete, 'case')} that a grader could not grade."
        for one in counts
        if one.incomplete
    )
    if not (old.has_rates and new.has_rates):
        gaps.append("There are no rates: a sampling rate is 0, or too low for so few outputs.")
    rate_verdict = _verdict(overall.verdict, mixes)
    return VersionComparison(
        verdict="worse" if vetoes else rate_verdict,
        rate_verdict=rate_verdict,
        difference=overall.difference,
        worse_slices=[one.name for one in slices if one.verdict == "worse"],
        new_vetoes=vetoes,
        more_cases=rates.more_cases() if is_open else None,
        old=counts[0],
        new=counts[1],
        overall=overall,
        graders=rates.graders(),
        slices=slices,
        regressions=regressions,
        improvements=improvements,
        pairs=len(pairs),
        independent_pairs=groups.total(),
        polled=polled,
        unequal_mixes=mixes,
        slices_not_compared=[*too_fine, *rates.small_slices()],
        gaps=gaps,
    )


def _verdict(overall: Winner, mixes: Sequence[UnequalMix]) -> Winner:
    """An easier mix of traffic must neither make a winner nor hide a loss."""
    verdicts = {one.at_equal_mix.verdict for one in mixes}
    return "worse" if "worse" in verdicts else overall if verdicts <= {overall} else "undecided"


def _slice_names(*sides: VersionCases) -> tuple[set[str], list[str]]:
    """Those to compare by; and those, such as a user's id, that have too many values."""
    values = {
        (name, len(side.model.slice_values(name, _SLICE_VALUES_MAX + 1)))
        for side in sides
        for name in side.model.slice_names()
    }
    too_fine = {name for name, count in values if count > _SLICE_VALUES_MAX}
    return {name for name, _ in values} - too_fine, sorted(too_fine)


async def _pairs(old: VersionCases, new: VersionCases, names: Collection[str]) -> list[Pair]:
    # Sampling keeps every veto but not its partner, so pairs would hide vetoes from the rates.
    if old.is_sampled or new.is_sampled or old.cases.size() + new.cases.size() > PAIRED_CASES_MAX:
        return []
    return pairs_of(*await pairable_cases([old, new], names))


def _unpaired(old: VersionCases, new: VersionCases, names: Collection[str]) -> TurnGroups:
    for side in (old, new) if old.has_rates and new.has_rates else ():
        for turns, count in side.cases.conversations(names):
            own = (((p, None) if side is old else (None, p), slices) for p, slices in turns)
            yield (
                [ComparedTurn(*profiles, tuple(slices.items())) for profiles, slices in own],
                count,
            )


def _vetoes(profile: Profile) -> set[Reason]:
    return set(filter(is_veto, profile.reasons)) if profile.vetoed else set()


def _new_vetoes(old: VersionCases, new: VersionCases, pairs: Sequence[Pair]) -> list[NewVeto]:
    ids, counts = defaultdict[Reason, list[str]](list), Counter[Reason]()
    for was, now in pairs:
        for reason in _vetoes(now.profile) - _vetoes(was.profile):
            ids[reason].append(now.id)
            counts[reason] += 1
    had, has = ({r for one in side.cases.counts for r in _vetoes(one)} for side in (old, new))
    for reason in has - had:
        cases = new.cases.having(lambda profile, reason=reason: reason in _vetoes(profile))
        ids[reason] = [one.decision.case_id for one in cases.first(_VETO_IDS_MAX)]
        counts[reason] = cases.size()
    return [
        NewVeto(reason=one.code, grader=one.grader, count=n, case_ids=ids[one][:_VETO_IDS_MAX])
        for one, n in sorted(counts.items(), key=lambda one: (-one[1], str(one[0])))
    ]


async def _flips(
    old: VersionCases, new: VersionCases, pairs: Sequence[Pair]
) -> Iterator[list[FlippedCase]]:
    """The regressions, and the improvements."""
    vetoed, lost, gained = [], [], []
    for was, now in pairs:
        if _vetoes(now.profile) - _vetoes(was.profile):
            vetoed.append((was, now))
        elif {has_passed(was.profile), has_passed(now.profile)} == {True, False}:
            (lost if has_passed(was.profile) else gained).append((was, now))
    kinds = [*vetoed, *lost], gained
    shown = [pair for kind in kinds for pair in kind[:_FLIPS_WITH_TEXT_MAX]]
    olds = await texts_of(old, {was.key for was, _ in shown})
    news = await texts_of(new, {now.key for _, now in shown})

    def flipped(was: PairableCase, now: PairableCase) -> FlippedCase:
        before, after = olds.get(was.key, CaseTexts()), news.get(now.key, CaseTexts())
        return FlippedCase(input=after.input, old=_side(was, before), new=_side(now, after))

    return ([flipped(*pair) for pair in kind] for kind in kinds)


def _side(case: PairableCase, texts: CaseTexts) -> FlippedSide:
    return FlippedSide(
        case_id=case.id,
        case_key=case.key,
        disposition=case.profile.disposition,
        vetoed=case.profile.vetoed,
        failed=[one.grader for one in case.profile.grades if one.status == "fail"],
        output=texts.output,
    )
