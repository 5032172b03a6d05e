"""Finds a slip of the keyboard in a name that would otherwise switch a rule off in silence."""

import re
from collections.abc import Iterable

_SEPARATORS = re.compile(r"[\s_-]")
# In a shorter name, two edits make another word.
_LONG_NAME_CHARS = 8


def meant_by(name: str, known: Iterable[str], edits_max: int = 2) -> str | None:
    """The known name that is within a few edits of `name`, letter case and separators aside."""
    from rapidfuzz.distance import OSA

    typed = _folded(name)
    edits, nearest = min(((OSA.distance(typed, _folded(k)), k) for k in known), default=(0, None))
    return nearest if edits <= (edits_max if len(typed) >= _LONG_NAME_CHARS else 1) else None


def _folded(name: str) -> str:
    return _SEPARATORS.sub("", name).casefold()
