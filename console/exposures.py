"""Logs who is shown an audited case's verdict, since that person can no longer label it blind."""

from collections.abc import Iterable

from ..analytics.case_set import IndexedCase
from ..policy.routes import AUDIT
from ..schemas import times
from ..schemas.labels import DISPOSITION, Exposure
from ..schemas.topics import Topic
from .visit import Visit


def has_seen(visit: Visit, case_key: str) -> bool:
    """A label that was not blind shows that its author saw the verdict, in whichever tool. So does
    a blind one on the whole case, after which the console shows the verdict."""
    own = (label for label in visit.model.labels(case_key) if label.by == visit.signature)
    has_labelled = any(not label.blind or label.criterion == DISPOSITION for label in own)
    is_just_shown = any((case_key, viewer) in visit.site.exposed for viewer in visit.viewers)
    return has_labelled or is_just_shown or visit.model.was_shown(case_key, visit.viewers)


def is_hidden(visit: Visit, row: IndexedCase) -> bool:
    """Outside the audit's own queue, a verdict is not hidden from someone who has seen it."""
    queue = visit.selection.queue
    return row.profile.is_hidden_in(queue) and (queue == AUDIT or not has_seen(visit, row.case_key))


async def expose(visit: Visit, case_keys: Iterable[str]) -> None:
    """Call it before the verdicts are shown. An archive takes no labels, so it needs no record."""
    new = [key for key in case_keys if not has_seen(visit, key)]
    if not new or visit.log.is_archive:
        return
    viewer, now = visit.viewers[0], times.now()
    await visit.log.append(
        Topic.EXPOSURES, [Exposure(case_key=k, viewer=viewer, at=now) for k in new]
    )
    visit.site.exposed.update((key, viewer) for key in new)
