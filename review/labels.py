"""Reads people's labels from the log, and joins them to their cases."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Iterable, Sequence

from ..schemas.cases import as_output, make_case
from ..schemas.erasures import is_erased
from ..schemas.jsontext import JsonObject
from ..schemas.labels import Label, by_case, current_labels, labels_on, without_repeats
from ..schemas.records import Case
from ..schemas.topics import Topic
from ..streams.log import Log, records_of


async def read_labels(log: Log) -> list[Label]:
    """Every label, oldest first, corrected ones too.

    A label is about an output, so it holds in every run that grades that output.
    """
    return without_repeats(await records_of(log.across_runs(), Topic.LABELS))


async def labelled_cases(log: Log, history: Iterable[Label]) -> AsyncGenerator[JsonObject]:
    """Each case that has one of these labels, once, as a row of a cases file. Its text is raw."""
    if not (labelled := by_case(history)):
        return
    written: set[str] = set()
    async for entries in log.across_runs().read(Topic.CASES):
        for entry in entries:
            is_labelled = {entry.record.case_key, entry.record.unsliced_key} & labelled.keys()
            if is_labelled and not is_erased(entry.record):
                # A case of format 1 has the labels on the key that it would have now, too.
                case = make_case(as_output(entry.record), "", entry.record.received_at)
                if case.case_key not in written:
                    written.add(case.case_key)
                    others = entry.record.case_key, case.unsliced_key
                    yield _row(case, labels_on(labelled, case.case_key, *others))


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
