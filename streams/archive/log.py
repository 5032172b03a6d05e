"""An archive as a `Log`."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from ...schemas.errors import UserError
from ...schemas.topics import Topic
from ..log import Entry, Host, Log
from .containers import read_container
from .manifest import Manifest, OffsetRange, Segment, newer

_IDLE_S = 0.1


class ArchiveLog(Log):
    """Of a store's archive, one run; with no run named, all of them."""

    is_archive = True

    def __init__(self, folder: Path, manifest: Manifest, run: int | None = None) -> None:
        self.folder = folder
        self.manifest = manifest
        self.run = run
        self.host: Host = manifest.source.host

    def across_runs(self) -> "ArchiveLog":
        return ArchiveLog(self.folder, self.manifest)

    def is_finished(self) -> bool:
        runs = [run for run in self.manifest.runs if self.run in (None, run.number)]
        return bool(runs) and all(run.finished_at for run in runs)

    async def identity(self) -> str:
        return self.manifest.source.id

    async def starts(self, topic: Topic) -> dict[int, int]:
        return {partition: span.start for partition, span in self._spans(topic).items()}

    async def ends(self, topic: Topic) -> dict[int, int]:
        return {partition: span.end for partition, span in self._spans(topic).items()}

    async def read(
        self,
        topic: Topic,
        *,
        partitions: Collection[int] | None = None,
        start: Mapping[int, int] | None = None,
        containing: str | None = None,
        follow: bool = False,
    ) -> AsyncGenerator[list[Entry]]:
        wanted = {one for one in self._spans(topic) if partitions is None or one in partitions}
        segments = [s for s in self.manifest.files if s.topic == topic and s.partition in wanted]
        for segment in sorted(segments, key=lambda one: (one.partition, one.first)):
            first = (start or {}).get(segment.partition, 0)
            for entries in self._blocks(segment, first, containing) if first < segment.end else ():
                yield entries
                await asyncio.sleep(0)
        while follow:
            yield []
            await asyncio.sleep(_IDLE_S)

    async def append(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UserError(f"{self.folder} is an archive, which is read-only.")

    revise = submit = append

    def _spans(self, topic: Topic) -> dict[int, OffsetRange]:
        spans = self.manifest.spans.get(topic, {})
        # Runs count from 1. Partition 0 holds the topics that they all share.
        if self.run is None or 0 in spans:
            return spans
        return {self.run: spans.get(self.run, OffsetRange())}

    def _blocks(self, segment: Segment, start: int, text: str | None) -> Iterator[list[Entry]]:
        skip = segment.records - (segment.end - start)
        with (self.folder / segment.path).open("rb") as file:
            try:
                for records in filter(None, read_container(file, start, text, skip)):
                    yield [Entry(segment.partition, *record) for record in records]
            # The file has its digest, so it is as it was written.
            except (KeyError, msgspec.ValidationError):
                raise newer(self.folder) from None
