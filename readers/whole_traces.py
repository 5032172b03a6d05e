"""Assembles traces where the input has an end, as files and lists do."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing

from ..schemas import times
from ..schemas.records import Case, DeadLetter
from ..schemas.spans import Span
from .mapping import Mapping
from .reading import Found
from .traces.cases import turns_of
from .traces.index import SpanIndex


def with_traces_assembled(
    found: Iterable[Found], mapping: Mapping, skipped: Counter[str]
) -> Iterator[Case | DeadLetter]:
    """The cases of traces come last, since any record until then may be a span of theirs."""
    with ExitStack() as stack:
        index = None
        for offset, one in enumerate(found):
            if isinstance(one, Span):
                index = index or stack.enter_context(closing(SpanIndex()))
                index.add([(offset, one)])
            else:
                yield one
        for trace_id, steps in index.traces() if index else ():
            for turn in turns_of(trace_id, steps, mapping.unit, times.now(), skipped):
                yield turn.case
