"""Opens a store, an archive or Kafka as a `Log`. Each one's libraries load only when needed."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, closing
from pathlib import Path

from ..schemas.errors import UserError
from .archive.folder import is_archive
from .embedded.store import FILE_NAME, Store
from .kafka.cluster import Cluster
from .log import Log


@asynccontextmanager
async def open_log(
    place: Path | Cluster, *, run: int | None = None, all_runs: bool = False, writing: bool = False
) -> AsyncIterator[Log]:
    """Of a store or its archive: the given run, or else the latest, or all of them.

    With `writing`, an archive is refused, and topics that a new release adds are created.
    """
    if isinstance(place, Cluster):
        from .kafka.log import KafkaLog
        from .kafka.topics import ensure_topics, read_layout

        layout = await read_layout(place)
        log = KafkaLog(place, await ensure_topics(place) if writing else layout)
        async with aclosing(log):
            yield log
    elif not writing and not (place / FILE_NAME).exists() and is_archive(place):
        from .archive.log import ArchiveLog
        from .archive.manifest import verified_manifest

        manifest = verified_manifest(place)
        has_runs = manifest.source.host == "store"
        run = _chosen_run(place, run, [one.number for one in manifest.runs]) if has_runs else None
        yield ArchiveLog(place, manifest, None if all_runs else run)
    else:
        from .embedded.log import StoreLog
        from .embedded.revising import expire_overrides

        with closing(Store(place)) as store:
            run = _chosen_run(place, run, [one.number for one in store.runs()])
            expire_overrides(store)
            yield StoreLog(store, None if all_runs else run)


def _chosen_run(folder: Path, wanted: int | None, runs: list[int]) -> int:
    if not runs:
        raise UserError(f'{folder} has no run yet. Make one with "vetoline grade FILE".')
    if wanted is not None and wanted not in runs:
        raise UserError(f"{folder} has no run {wanted}. Its latest is {runs[-1]}.")
    return wanted or runs[-1]
