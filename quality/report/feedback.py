"""Users' feedback beside the verdicts. It is no random sample, so nothing here is weighted."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from msgspec import Struct

from ...analytics.candidate import Candidate
from ...analytics.case_set import CaseSet
from ...analytics.model import ReadModel
from ...reporting.document import TextTable, listed
from ...reporting.wording import percent
from ...schemas.feedback import is_negative, number_in
from ...schemas.records import DISPOSITIONS

NO_CASE = "no_case"


class FeedbackCount(Struct):
    count: int
    negative: int
    # Of the values that are numbers.
    mean: float | None


class FeedbackFigures(FeedbackCount):
    negative_at_most: float | None
    dispositions: dict[str, FeedbackCount]
    no_case: FeedbackCount


def read_feedback(
    model: ReadModel, cases: CaseSet, candidate: Candidate
) -> dict[str, FeedbackFigures]:
    """By name."""
    limits = model.deployments.negative_at_most
    values: defaultdict[str, defaultdict[str, Counter[str | None]]]
    values = defaultdict(lambda: defaultdict(Counter))
    for profile, name, value, count in cases.feedback_counts():
        values[name][profile.disposition][value] += count
    for one in model.feedback_without_case(candidate):
        values[one.name][NO_CASE][one.value] += 1

    def figures(name: str, counts: Counter[str | None]) -> tuple[int, int, float | None]:
        negative = sum(n for value, n in counts.items() if is_negative(name, value, limits))
        numbers = {x: n for value, n in counts.items() if (x := number_in(value)) is not None}
        total = sum(numbers.values())
        mean = sum(x * n for x, n in numbers.items()) / total if total else None
        return counts.total(), negative, mean

    return {
        name: FeedbackFigures(
            *figures(name, sum(own.values(), Counter())),
            limits.get(name),
            {one: FeedbackCount(*figures(name, own[one])) for one in DISPOSITIONS},
            FeedbackCount(*figures(name, own[NO_CASE])),
        )
        for name, own in sorted(values.items())
    }


def feedback_table(found: Mapping[str, FeedbackFigures]) -> TextTable:
    rows = [
        [
            *(name, state, f"{one.count:,}"),
            f"{one.negative:,} ({percent(one.negative / one.count)})" if one.negative else "0",
            "" if one.mean is None else f"{one.mean:.3g}",
        ]
        for name, own in sorted(found.items(), key=lambda pair: -pair[1].count)
        for state, one in {**own.dispositions, "no case": own.no_case}.items()
        if one.count
    ]
    headers = ["Name", "Disposition", ">Given", ">Negative", ">Mean"]
    return TextTable("Users' feedback, not a random sample", headers, rows)


def feedback_notes(found: Mapping[str, FeedbackFigures]) -> Iterator[str]:
    unread = [n for n, x in found.items() if x.mean is not None and x.negative_at_most is None]
    if keys := [f"feedback.{name}.negativeAtMost" for name in unread]:
        yield f"Some ratings cannot count as negative until the policy has {listed(keys)}."
