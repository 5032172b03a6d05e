"""What a comparison could not see, and how much of that the gate's rules would allow."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ....analytics.summary import total_of
from ....reporting.wording import counted
from .sides import VersionCases


class Gap(NamedTuple):
    sentence: str
    is_allowed: bool = False


def gaps_of(old: VersionCases, new: VersionCases, lacking: int, limit: float) -> Iterator[Gap]:
    """`lacking` counts the old cases with no new answer, and `limit` is `maxIncompleteRate`."""
    is_within = max(_unseen_share(old, 0), _unseen_share(new, lacking)) <= limit
    for side, name in (
        [(new, "the log")] if old.log is new.log else [(old, old.name), (new, new.name)]
    ):
        model, candidate = side.model, side.candidate
        if side.log.host == "store" and not side.log.is_finished():
            yield Gap(f"The run of {name} has not read all its input.")
        if count := side.unreadable:
            (last,) = model.latest_letters(None, 1)
            unread = f"{counted(count, 'record')} of {name} could not be read"
            yield Gap(f"{unread}, such as {last.position}: {last.message}.", is_within)
        for why, count in side.skipped.items():
            yield Gap(
                f"{counted(count, 'output')} of {name} could not be graded ({why}).", is_within
            )
        if count := side.failed_calls:
            # A failed call has no output to be bad. But a minority of answers cannot speak for all.
            answered = total_of(model.cases(replace(candidate, slices={})).counts).weight
            yield Gap(f"{counted(count, 'model call')} of {name} failed.", count <= answered)
    for side in (old, new):
        if count := side.incomplete.size():
            cases = counted(count, "case")
            yield Gap(f"{side.name} has {cases} that a grader could not grade.", is_within)
    if lacking:
        cases = counted(lacking, "case")
        yield Gap(f"{new.name} has no answer to {cases} of {old.name}.", is_within)
    if not is_within:
        yield Gap("To allow a share of incomplete or missing outputs, set gate.maxIncompleteRate.")
    if not (old.has_rates and new.has_rates):
        yield Gap("There are no rates: a sampling rate is 0, or too low for so few outputs.")


def _unseen_share(side: VersionCases, lacking: int) -> float:
    # An output that was not graded is most likely one of the answers that are lacking.
    missing = max(side.ungraded, lacking)
    incomplete, every = (total_of(one.counts).weight for one in (side.incomplete, side.cases))
    return (incomplete + missing) / (every + missing)
