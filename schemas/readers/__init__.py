"""Readers that turn files and messages into cases."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import jsontext, times
from ..cases import INPUT_BYTES_MAX, dead_letter, make_case, too_large
from ..errors import Unreadable, UserError
from ..records import Case, DeadLetter
from ..times import Timestamp


@dataclass(frozen=True)
class Mapping:
    """Where a record of the user's own shape keeps its fields."""

    output_column: str | None = None


def read_files(paths: Sequence[Path], mapping: Mapping) -> Iterator[Case | DeadLetter]:
    """Stream the cases in these files, in order."""
    for path in paths:
        try:
            with path.open("rb") as lines:
                for number, line in enumerate(lines, 1):
                    if line.strip():
                        yield from read_message(line, f"{path.name}:{number}", times.now(), mapping)
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}") from None


def read_message(
    data: bytes, position: str, received_at: Timestamp, mapping: Mapping
) -> list[Case | DeadLetter]:
    """The cases in one JSON message. It never raises: what is unreadable is a dead letter."""
    try:
        if len(data) > INPUT_BYTES_MAX:
            raise too_large()
        record = jsontext.parse_record(data)
        if not isinstance(record, dict) or not ("item" in record or "sample" in record):
            raise Unreadable("unknown_shape", 'it has neither "item" nor "sample"')
        return [make_case(record, position, received_at)]
    except Unreadable as problem:
        return [dead_letter(problem, data, position, "intake", received_at)]
