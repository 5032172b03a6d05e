"""Gathers the records of a file that are one stream's chunks, or one conversation's messages."""

from dataclasses import dataclass, field

from ...schemas.jsontext import JsonObject, as_text
from ..providers.dialect import Stream
from ..providers.messages import role_in
from ..providers.replies import stream_of
from ..reading import RECORD_BYTES_MAX
from ..records import is_said
from ..shapes import flat

# Streams that were logged side by side. Past this, the oldest is taken to be cut off.
_OPEN_MAX = 1000
_CONVERSATION = (None, "")


@dataclass
class RecordGroup:
    position: str
    records: list[JsonObject] = field(default_factory=list)
    is_whole: bool = False


class Gatherer:
    def __init__(self) -> None:
        self._open: dict[tuple[Stream | None, str], RecordGroup] = {}
        self._size_bytes = 0
        self._ready: list[RecordGroup] = []

    def take(self, position: str, record: JsonObject) -> bool:
        """False for a record that stands alone."""
        # A row's own fields would be lost in a stream.
        if (stream := stream_of(record)) and not flat.matches(record):
            self._add_chunk(stream, position, record)
        elif is_said(record) and (_CONVERSATION in self._open or role_in(record) != "assistant"):
            self._open.setdefault(_CONVERSATION, RecordGroup(position)).records.append(record)
        else:
            return False
        return True

    def rest(self) -> list[RecordGroup]:
        self._ready += self._open.values()
        self._open.clear()
        return self.ready(0)

    def ready(self, taken_bytes: int) -> list[RecordGroup]:
        """The groups to which nothing more will be added. Past the limit, that is all of them."""
        self._size_bytes += taken_bytes
        if self._open and self._size_bytes > RECORD_BYTES_MAX:
            return self.rest()
        if not self._open:
            self._size_bytes = 0
        ready, self._ready = self._ready, []
        return ready

    def _add_chunk(self, stream: Stream, position: str, chunk: JsonObject) -> None:
        own_id = stream.id_of(chunk)
        key = stream, as_text(own_id or "")
        group = self._open.get(key)
        if stream.is_first:
            begins = stream.is_first(chunk)
        else:
            begins = group is not None and group.is_whole and not own_id and not _is_filler(chunk)
        if group is None or begins:
            self._finish(key)
            group = self._open[key] = RecordGroup(position)
        group.records.append(chunk)
        group.is_whole |= stream.is_last(chunk)

    def _finish(self, key: tuple[Stream | None, str]) -> None:
        """A usage chunk may follow a stream's last, so a whole one waits for the next to begin."""
        ended = [one for one, group in self._open.items() if group.is_whole or one == key]
        if len(self._open) - len(ended) >= _OPEN_MAX:
            ended.append(next(one for one in self._open if one not in ended))
        self._ready += (self._open.pop(one) for one in ended)
        if not self._open:
            self._size_bytes = 0


def _is_filler(chunk: JsonObject) -> bool:
    return not any(map(chunk.get, ("choices", "candidates", "content"))) and "done" not in chunk
