"""Readers that turn files, messages and request bodies into cases."""

from .bodies import read_body, read_otlp
from .files import read_files
from .joiner import EventJoiner
from .mapping import Mapping
from .messages import read_message, read_value
from .skips import SKIP_REASONS, describe_skipped

__all__ = [
    "SKIP_REASONS",
    "EventJoiner",
    "Mapping",
    "describe_skipped",
    "read_body",
    "read_files",
    "read_message",
    "read_otlp",
    "read_value",
]
