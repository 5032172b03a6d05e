"""Compares two versions' cases: their rates, their vetoes, and the pairs that flipped."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from ....analytics.deployments import differences
from ....analytics.profiles import PENDING
from ....policy.file import Gate
from ....schemas.errors import UserError
from .gaps import gaps_of
from .pairing import Pair, PairableCase, groups_of, pairs_of, unanswered
from .rates import ComparedTurn, PassRates, TurnGroups, has_passed
from .result import FlippedCase, FlippedSide, VersionComparison, Winner
from .sides import VersionCases, pairable_cases, texts_of
from .vetoes import Vetoes

# Pairing holds every case in memory, and so many decide well enough without it.
PAIRED_CASES_MAX = 200_000
_SLICE_VALUES_MAX = 100
_FLIPS_WITH_TEXT_MAX = 500
_NO_TEXT = None, None


async def compare_sides(old: VersionCases, new: VersionCases) -> VersionComparison:
    if changed := differences(old.versions, new.versions):
        raise UserError(
            f"{old.name} and {new.name} were not graded alike: {', '.join(changed)} changed in "
            'between. Grade both again, as "vetoline compare OLD_FILE NEW_FILE" does.'
        )
    polled = any(not side.log.is_finished() for side in (old, new))
    names, too_fine = _slice_names(old, new)
    # Sampling keeps every veto but not its partner, so pairs would hide vetoes from the rates.
    is_sampled, cases = old.is_sampled or new.is_sampled, old.cases.size() + new.cases.size()
    can_pair = not is_sampled and cases <= PAIRED_CASES_MAX
    olds, news = await pairable_cases([old, new], names) if can_pair else ([], [])
    pairs, every = pairs_of(olds, news), list(_unpaired(old, new, names))
    lacking = unanswered(olds, news, pairs) if pairs else []
    one_sided, version_tags = _one_sided(every)
    history = new.model.deployments.history
    gate = history[-1].file.gate if history else Gate()
    groups = groups_of(pairs, gate.count_copies, version_tags)
    counts = old.counted([one for one, _ in pairs]), new.counted([one for _, one in pairs])
    rates = PassRates(
        groups.items() if pairs else every,
        paired=bool(pairs),
        polled=polled,
        lacking=Counter((ComparedTurn(x.profile, PENDING, x.slices),) for x in lacking).items(),
        lost=_lost(old, new, len(lacking), bool(pairs)),
        every=every if counts[1].unpaired else (),
    )
    overall, slices = rates.overall(), rates.slices()
    both = await Vetoes.of(old, new)
    vetoes = sorted(
        both.new_in_pairs(news, pairs) if pairs else both.new_or_commoner(every, polled),
        key=lambda one: (-one.count, one.reason, one.grader or ""),
    )
    mixes = [] if pairs else list(rates.unequal_mixes())
    regressions, improvements = await _flips(old, new, pairs, both)
    gaps = list(gaps_of(old, new, len(lacking), gate.max_incomplete_rate))
    rate_verdict = _verdict({overall.verdict, *(one.at_equal_mix.verdict for one in mixes)})
    is_open = overall.difference.verdict == rate_verdict == "undecided" and not vetoes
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
        all_cases=overall.all_cases,
        one_sided_slices=one_sided,
        slices_not_compared=[*too_fine, *rates.small_slices()],
        gaps=[one.sentence for one in gaps if not one.is_allowed],
        allowed_gaps=[one.sentence for one in gaps if one.is_allowed],
    )


def _verdict(verdicts: set[Winner]) -> Winner:
    """An easier mix of traffic may neither make a winner nor hide a loss."""
    return "worse" if "worse" in verdicts else "better" if verdicts == {"better"} else "undecided"


def _slice_names(*sides: VersionCases) -> tuple[set[str], list[str]]:
    """The slice names to compare by; and the names, such as a user's id, with too many values."""
    values = {
        (name, len(side.model.slice_values(name, _SLICE_VALUES_MAX + 1)))
        for side in sides
        for name in side.model.slice_names()
    }
    too_fine = {name for name, count in values if count > _SLICE_VALUES_MAX}
    return {name for name, _ in values} - too_fine, sorted(too_fine)


def _unpaired(old: VersionCases, new: VersionCases, names: Collection[str]) -> TurnGroups:
    for side in (old, new) if old.has_rates and new.has_rates else ():
        for turns, count in side.cases.conversations(names):
            own = (((p, None) if side is old else (None, p), slices) for p, slices in turns)
            yield (
                [ComparedTurn(*profiles, tuple(slices.items())) for profiles, slices in own],
                count,
            )


def _one_sided(every: TurnGroups) -> tuple[list[str], set[tuple[str, str]]]:
    """The slices that only one version has: on some of its cases, and on all (its tags)."""
    sides: list[list[set[tuple[str, str]]]] = [[], []]
    for turns, _ in every:
        for turn in turns:
            sides[turn.old is None].append(set(turn.slices))
    was, now = ({pair for slices in side for pair in slices} for side in sides)
    tags = {pair for side in sides if side for pair in side[0].intersection(*side)} - (was & now)
    return [f"{name}={value}" for name, value in sorted((was ^ now) - tags)], tags


def _lost(old: VersionCases, new: VersionCases, lacking: int, paired: bool) -> TurnGroups:
    """The calls and outputs that should have been compared, and never became cases."""
    was, now = (side.failed_calls + side.ungraded for side in (old, new))
    if paired:
        # A call that the new version lost is most likely one of the answers that it lacks.
        return [([ComparedTurn(PENDING, PENDING, ())], max(was, now - lacking))]
    return [([ComparedTurn(PENDING, None, ())], was), ([ComparedTurn(None, PENDING, ())], now)]


async def _flips(
    old: VersionCases, new: VersionCases, pairs: Sequence[Pair], vetoes: Vetoes
) -> Iterator[list[FlippedCase]]:
    """The regressions, and the improvements."""
    vetoed, lost, gained = [], [], []
    for was, now in pairs:
        if vetoes.new_in(now, was):
            vetoed.append((was, now))
        elif {has_passed(was.profile), has_passed(now.profile)} == {True, False}:
            (lost if has_passed(was.profile) else gained).append((was, now))
    kinds = [*vetoed, *lost], gained
    shown = [pair for kind in kinds for pair in kind[:_FLIPS_WITH_TEXT_MAX]]
    olds = await texts_of(old, {was.key for was, _ in shown})
    news = await texts_of(new, {now.key for _, now in shown})

    def flipped(was: PairableCase, now: PairableCase) -> FlippedCase:
        (_, before), (asked, after) = olds.get(was.key, _NO_TEXT), news.get(now.key, _NO_TEXT)
        return FlippedCase(input=asked, old=_side(was, before), new=_side(now, after))

    return ([flipped(*pair) for pair in kind] for kind in kinds)


def _side(case: PairableCase, output: str | None) -> FlippedSide:
    profile = case.profile
    failed = [one.grader for one in profile.grades if one.status == "fail"]
    return FlippedSide(case.id, case.key, profile.disposition, profile.vetoed, failed, output)
