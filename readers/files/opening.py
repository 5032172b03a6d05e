"""Opens a file or standard input, and gives its records whatever its format."""

import codecs
import gzip
import shutil
import sys
import zlib
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from ...schemas.errors import UserError
from ..mapping import Mapping
from .columns import Row
from .sheets import Sheet
from .splitting import Piece, json_pieces

STDIN = Path("-")

_HEAD_BYTES = 200_000
_GZIP, _ZIP, _PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"PAR1\x15"
_NOT_READ = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel workbook: save it as xlsx or CSV",
    b"Obj\x01": "an Avro container file: convert it to JSON Lines",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it first",
}
# UTF-32's first mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    **dict.fromkeys((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    **dict.fromkeys((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
}


def pieces_of(
    path: Path, name: str, mapping: Mapping, skipped: Counter[str]
) -> Generator[Piece | Row]:
    try:
        with ExitStack() as stack:
            stream = _opened(path, stack)
            is_plain = path.is_file() and path != STDIN
            if stream.peek().startswith(_GZIP):
                stream, is_plain = BufferedReader(gzip.GzipFile(fileobj=stream), _HEAD_BYTES), False
            head = stream.peek()
            if head.startswith((_ZIP, _PARQUET)):
                on_disk = path if is_plain else _copied(stream, stack)
                yield from _binary(head, on_disk, name, mapping, skipped)
            else:
                yield from _text(stream, head, name, mapping, stack)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{name} is damaged or cut short: copy or export it again") from None
    except UnicodeError:
        raise _wrong_encoding(name, mapping) from None
    except OSError as error:
        raise UserError(f"{name}: {error.strerror or error}") from None


def _opened(path: Path, stack: ExitStack) -> Any:
    if path != STDIN:
        return stack.enter_context(path.open("rb", buffering=_HEAD_BYTES))
    # Over the raw stream, a read returns what a pipe has now, without waiting.
    source: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    stream = BufferedReader(source, _HEAD_BYTES)
    stack.callback(stream.detach)
    return stream


def _copied(stream: Any, stack: ExitStack) -> Path:
    """Both binary formats keep their table of contents at their end."""
    copy = stack.enter_context(NamedTemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return Path(copy.name)


def _binary(
    head: bytes, path: Path, name: str, mapping: Mapping, skipped: Counter[str]
) -> Iterator[Piece | Row]:
    # Both libraries are slow to import.
    if head.startswith(_PARQUET):
        from .parquet import parquet_pieces

        return parquet_pieces(path, name)
    from .workbooks import workbook_rows

    return workbook_rows(path, name, mapping, skipped)


def _text(
    stream: Any, head: bytes, name: str, mapping: Mapping, stack: ExitStack
) -> Iterator[Piece | Row]:
    for magic, kind in _NOT_READ.items():
        if head.startswith(magic):
            raise UserError(f"{name} is {kind}")
    marked = (encoding for mark, encoding in _MARKS.items() if head.startswith(mark))
    encoding = next(marked, mapping.encoding or "utf-8")
    start = head[:4096].decode(encoding, "replace")
    # UTF-16 with no mark is valid UTF-8, but for its zeros.
    if "\0" in start[:4]:
        raise _wrong_encoding(name, mapping)
    text = TextIOWrapper(stream, encoding)
    stack.callback(text.detach)
    return Sheet(text, name, mapping).rows() if _is_sheet(name, start) else json_pieces(text)


def _is_sheet(name: str, start: str) -> bool:
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if suffix in (".json", ".jsonl", ".ndjson", ".csv", ".tsv"):
        return suffix in (".csv", ".tsv")
    start = start.lstrip()
    return bool(start) and not start.startswith(("{", "[", "```json", "data: ", "event: "))


def _wrong_encoding(name: str, mapping: Mapping) -> UserError:
    return UserError(
        f"{name} is not {mapping.encoding or 'UTF-8'} text. Save it as UTF-8, or name its "
        "encoding with --encoding, such as cp1252 (Western Europe) or cp1250 (Central Europe)."
    )
