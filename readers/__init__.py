"""Outside bytes to cases: files, messages, request bodies and traces."""

from .bodies import read_body, read_otlp
from .files.run import read_files
from .mapping import Mapping
from .records import read_message, read_value
from .skips import SKIP_REASONS, describe_skipped

__all__ = [
    "SKIP_REASONS",
    "Mapping",
    "describe_skipped",
    "read_body",
    "read_files",
    "read_message",
    "read_otlp",
    "read_value",
]
