"""Opens a file or standard input as text, and says whether it is JSON or a sheet."""

import codecs
import gzip
import json
import sys
import zlib
from collections.abc import Generator
from contextlib import ExitStack, contextmanager
from io import BufferedReader, TextIOWrapper
from pathlib import Path
from typing import Any, TextIO

from ..schemas.errors import UserError

STDIN = Path("-")

_HEAD_BYTES = 200_000
_GZIP = b"\x1f\x8b"
_NOT_TEXT = {
    b"PK\x03\x04": "an Excel workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"Obj\x01": "an Avro container file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
}
# What spreadsheets save as "CSV" or "Unicode text".
_SHEET_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "cp932", "gb18030", "cp949")


@contextmanager
def opened(path: Path, name: str) -> Generator[tuple[TextIO, bool]]:
    """The text, and whether it is a sheet. Bytes that cannot be decoded are kept as surrogates."""
    try:
        with ExitStack() as stack:
            if path == STDIN:
                # Over the raw stream, a read returns what a pipe has now, without waiting.
                source: Any = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
                stream: Any = BufferedReader(source, _HEAD_BYTES)
                stack.callback(stream.detach)
            else:
                stream = stack.enter_context(path.open("rb", buffering=_HEAD_BYTES))
            if stream.peek().startswith(_GZIP):
                stream = BufferedReader(gzip.GzipFile(fileobj=stream), _HEAD_BYTES)
            head = stream.peek()
            for magic, kind in _NOT_TEXT.items():
                if head.startswith(magic):
                    raise UserError(f"{name} is {kind}: save it as CSV or JSON Lines")
            is_sheet = _is_sheet(path, head)
            encoding = _sheet_encoding(head) if is_sheet else json.detect_encoding(head)
            text = TextIOWrapper(stream, encoding, "surrogateescape")
            stack.callback(text.detach)
            yield text, is_sheet
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError):
        raise UserError(f"{name} is damaged or cut short: copy or export it again") from None
    except OSError as error:
        raise UserError(f"{name}: {error.strerror}") from None


def _is_sheet(path: Path, head: bytes) -> bool:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in (".json", ".jsonl", ".ndjson", ".csv", ".tsv"):
        return suffix in (".csv", ".tsv")
    start = head[:4096].decode(json.detect_encoding(head), "replace").lstrip()
    return bool(start) and not start.startswith(("{", "[", "```json"))


def _sheet_encoding(head: bytes) -> str:
    # A code page fits any bytes, so one damaged character would garble all the rest of UTF-8.
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(head)
    damaged = text.count("\ufffd")
    if len(text) - len(text.encode("ascii", "ignore")) >= 2 * damaged:
        return "utf-8-sig"
    import chardet

    return chardet.detect(head, include_encodings=_SHEET_ENCODINGS)["encoding"] or "utf-8"
