"""Reads people's labels from the log, and joins them to their cases."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable, Sequence

from ..schemas.cases import as_output
from ..schemas.jsontext import JsonObject
from ..schemas.labels import Label, by_case, current_labels, without_repeats
from ..schemas.records import Case
from ..schemas.topics import Topic
from ..streams.log import Log, records_of


async def read_labels(log: Log) -> list[Label]:
    """All of them, oldest first, corrected ones too. `current_labels` and `blind_labels` choose.

    A label is about an output, so it holds in every run that grades that output.
    """
    return without_repeats(await records_of(log.across_runs(), Topic.LABELS))


async def labelled_cases(log: Log, history: Iterable[Label]) -> AsyncGenerator[JsonObject]:
    """Each case that has one of these labels, once, as a row of a cases file. Its text is raw."""
    if not (waiting := by_case(history)):
        return
    async for entries in log.across_runs().read(Topic.CASES):
        for entry in entries:
            if labels := waiting.pop(entry.record.case_key, None):
                yield _row(entry.record, labels)


def _row(case: Case, history: Sequence[Label]) -> JsonObject:
    """Reviewers' labels on a criterion replace any that the case came with."""
    given: dict[str, list[JsonObject]] = defaultdict(list)
    for label in current_labels(history):
        given[label.criterion].append(
            {"label": label.label, "by": label.by, "rationale": label.rationale}
        )
    labels = {name: some[0] if len(some) == 1 else some for name, some in given.items()}
    row = {**as_output(case), "labels": case.labels | labels}
    return {key: value for key, value in row.items() if value or key == "item"}
