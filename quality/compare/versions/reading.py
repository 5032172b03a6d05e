"""Finds the two versions: as two values of a slice, or as two runs of a store."""

from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ....analytics.cache import OnProgress
from ....analytics.candidate import EVERYTHING, Candidate
from ....analytics.model import ReadModel, current_model, ignore_progress
from ....reporting.document import listed
from ....reporting.wording import counted
from ....schemas.errors import UserError
from ....streams.log import Log
from ....streams.opening import open_log
from .comparing import compare_sides
from .result import VersionComparison
from .sides import VersionCases

_VALUES_MAX = 100


class SliceVersions(NamedTuple):
    """The slice that tells two versions apart, and its value in each."""

    name: str
    baseline: str
    # It may be left out where the slice has only one other value.
    candidate: str | None = None


async def read_slices(
    log: Log,
    folder: Path,
    by: SliceVersions,
    within: Candidate = EVERYTHING,
    on_progress: OnProgress = ignore_progress,
) -> VersionComparison:
    """The graders and policy are the new version's latest. `folder` keeps the read model."""

    def side(value: str, like: VersionCases | None = None) -> VersionCases:
        own = replace(within, slices={**within.slices, by.name: [value]})
        found = VersionCases(f"{by.name}={value}", log, model, own, like and like.versions)
        # With no case under those, it keeps its own, and the comparison is refused.
        return found if found.cases.decided().size() else side(value)

    async with current_model(log, folder, on_progress) as model:
        new = side(value := _new_value(model, by, within))
        old = side(by.baseline, new)
        found = await compare_sides(old, new)
        neither = model.cases(within).undetermined_by({by.name: [by.baseline, value]})
        found.in_neither = neither.size()
        maybe_new = neither.undetermined_by({by.name: [value]})
        if count := maybe_new.having(lambda x: x.vetoed and x.versions == new.versions).size():
            found.gaps.append(
                f"{counted(count, 'vetoed case')} with no {by.name} slice, or one spelt another "
                f"way, may be {new.name}."
            )
        every = model.cases(old.candidate), model.cases(new.candidate)
        found.under_other_versions = (
            sum(x.size() for x in every) - found.old.cases - found.new.cases
        )
        if count := every[1].having(lambda x: x.vetoed and x.versions != new.versions).size():
            found.gaps.append(
                f"{new.name} has {counted(count, 'vetoed case')} under other graders or policy. "
                "Leave older cases out with --since."
            )
    return found


async def read_runs(
    folder: Path,
    runs: tuple[int, int],
    within: Candidate = EVERYTHING,
    on_progress: OnProgress = ignore_progress,
    names: tuple[str, str] | None = None,
) -> VersionComparison:
    """The old run and the new one, of the store or archive in `folder`."""
    if runs[0] == runs[1]:
        raise UserError(f"Both are run {runs[0]}. Name two different runs.")
    named = dict(zip(runs, names or [f"run {run}" for run in runs], strict=True))
    async with AsyncExitStack() as stack:
        sides = {}
        # In one order, so that two comparisons cannot each hold the lock that the other waits for.
        for run in sorted(runs):
            log = await stack.enter_async_context(open_log(folder, run=run))
            if log.run != run:
                raise UserError(f"{folder} has no run {run}. Without runs, compare --by a slice.")
            model = await stack.enter_async_context(current_model(log, folder, on_progress))
            sides[run] = VersionCases(named[run], log, model, within)
        return await compare_sides(sides[runs[0]], sides[runs[1]])


def _new_value(model: ReadModel, by: SliceVersions, within: Candidate) -> str:
    if not (values := model.slice_values(by.name, _VALUES_MAX)):
        names = listed(model.slice_names()) or "none"
        raise UserError(f'No case has the slice "{by.name}". The slices are: {names}.')
    if by.candidate == by.baseline:
        raise UserError(f"Both versions are {by.name}={by.baseline}. Name two different values.")
    cases = model.cases(within)
    for value in (by.baseline, by.candidate):
        if value is not None and not cases.in_slice(by.name, [value]).numbers(1):
            raise UserError(
                f"No case{within.described()} has {by.name}={value}. "
                f"The values are: {listed(values)}."
            )
    if by.candidate is not None:
        return by.candidate
    others = [v for v in values if v != by.baseline and cases.in_slice(by.name, [v]).numbers(1)]
    if not others:
        raise UserError(f"There is nothing to compare {by.name}={by.baseline} with yet.")
    if len(others) > 1:
        raise UserError(f"Say which is the new version with --candidate: {listed(others)}.")
    return others[0]
