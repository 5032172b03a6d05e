"""Reads the failing cases of the period that `report` shows."""

from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

from ...analytics.cache import OnProgress
from ...analytics.candidate import Candidate
from ...analytics.decided import decided_cases
from ...analytics.model import current_model, ignore_progress
from ...analytics.periods import Period, periods_of
from ...analytics.profiles import Profile
from ...analytics.summary import total_of
from ...schemas import times
from ...streams.log import Log
from .models import ModelCalls
from .modes import FailedCase, Traffic, modes_of
from .reasons import explanation_of
from .result import Failures


async def read_failures(
    log: Log,
    folder: Path,
    candidate: Candidate,
    on_progress: OnProgress = ignore_progress,
    *,
    among: Callable[[Profile], bool] = lambda _: True,
    embeddings: str | None = None,
    titles: str | None = None,
) -> Failures:
    """`folder` is where the read model is kept. Only the cases `among` holds for are counted.

    `embeddings` and `titles` name the models, if any, that compare reasons and write titles.
    """
    unfinished = log.host == "store" and not log.is_finished()
    async with current_model(log, folder, on_progress) as model:
        *others, period = periods_of(model, candidate)
        period = replace(period, cases=period.cases.having(among))
        failing = period.cases.having(lambda profile: profile.disposition == "fail")
        batches = decided_cases(log, model, failing)
        cases = [FailedCase.of(one.decision) async for batch in batches for one in batch]
        summary = period.summary
        traffic = _traffic(period) if cases and summary.stands_for_all else None
        pending = model.cases(candidate).having(lambda profile: profile.is_pending).size()
        in_other_periods = sum(one.cases.size() for one in others)
    # Kafka's partitions come in any order, and which rows of a file share a millisecond is chance.
    cases.sort(key=lambda case: (case.id, case.key))
    if embeddings or titles:
        async with aclosing(ModelCalls(model.deployments.masker)) as calls:
            free = (one.text for case in cases for one in case.symptoms if one.is_free_text)
            texts = set(map(explanation_of, free)) - {""}
            vectors = await calls.embeddings(embeddings, texts) if embeddings else None
            modes, ungrouped = modes_of(cases, traffic, vectors)
            modes = await calls.titled(titles, modes) if titles else modes
    else:
        calls, (modes, ungrouped) = None, modes_of(cases, traffic)
    return Failures(
        cases=summary.total.cases,
        failed=summary.dispositions["fail"].cases,
        modes=modes,
        ungrouped=ungrouped,
        review=summary.dispositions["review"].cases,
        incomplete=summary.dispositions["incomplete"].cases,
        pending=pending,
        in_other_periods=in_other_periods,
        unfinished=unfinished,
        judges=calls.spending if calls else None,
        warnings=sorted(set(calls.warnings)) if calls else [],
    )


def _traffic(period: Period) -> Traffic:
    middle = times.from_epoch_ms((times.epoch_ms(period.first) + times.epoch_ms(period.last)) // 2)
    by_slice = {
        (name, value): total_of(counts)
        for name, values in period.slices().items()
        for value, counts in values.items()
    }
    earlier = total_of(period.cases.received(None, middle).counts)
    summary = period.summary
    return Traffic(summary.total, summary.dispositions["fail"], by_slice, middle, earlier)
