"""Masks pieces of known values, which a scan no longer recognises once other code has cut them."""

from collections.abc import Mapping

from ...schemas.jsontext import Json
from .markers import MARKER
from .masker import CaseMasker, with_distinct_keys

_RUN_CHARS = 8


def without_fragments(value: Json, masker: CaseMasker) -> Json:
    """Masked, as is any run of eight characters from a masked value of the case, in either case."""
    runs = {
        found[at : at + _RUN_CHARS].lower(): marker
        for found, marker in masker.numbering.values.items()
        for at in range(max(len(found) - _RUN_CHARS, 0) + 1)
        if found
    }
    masked = masker.value(value)
    return _walk(masked, runs, sorted({len(run) for run in runs}, reverse=True)) if runs else masked


def _walk(value: Json, runs: Mapping[str, str], sizes: list[int]) -> Json:
    if isinstance(value, dict):
        return with_distinct_keys(
            [(_walk(key, runs, sizes), _walk(inner, runs, sizes)) for key, inner in value.items()]
        )
    if isinstance(value, list):
        return [_walk(inner, runs, sizes) for inner in value]
    if value is None or isinstance(value, bool):
        return value
    text, parts, at = str(value), [], 0
    for marker in MARKER.finditer(text):
        parts += _covered(text[at : marker.start()], runs, sizes), marker[0]
        at = marker.end()
    masked = "".join([*parts, _covered(text[at:], runs, sizes)])
    return value if masked == text else masked


def _covered(text: str, runs: Mapping[str, str], sizes: list[int]) -> str:
    """Runs that overlap get one marker between them."""
    parts, end = [], 0
    for at in range(len(text)):
        for size in sizes:
            if marker := runs.get(text[at : at + size].lower()):
                if at >= end:
                    parts += text[end:at], marker
                end = max(end, at + size)
                break
    return "".join([*parts, text[end:]])
