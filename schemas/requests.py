"""Checks the fields that a person or another tool sends for an override or a label."""

import re
from collections.abc import Callable
from typing import Annotated, TypeVar

import msgspec

from .errors import Unreadable
from .jsontext import Json, digest

NAME_CHARS_MAX = 200
TEXT_CHARS_MAX = 10_000

Name = Annotated[str, msgspec.Meta(pattern=r"\S", max_length=NAME_CHARS_MAX)]
Text = Annotated[str, msgspec.Meta(pattern=r"\S", max_length=TEXT_CHARS_MAX)]
Digest = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{32}\Z")]
Mask = Callable[[Json], Json]

R = TypeVar("R", bound=msgspec.Struct)

# msgspec's messages, and what a sender needs to hear instead.
_PLAINER = {
    r"Expected `str` matching regex '\\+S' - at `\$\.(\w+)`": r'"\1" must not be blank',
    r"Expected `str` matching regex .* - at `\$\.(\w+)`": r'"\1" must be 32 hex digits',
    r"Invalid enum value .* - at `\$\.to`": '"to" must be pass, fail or review',
    r"Invalid enum value .* - at `\$\.label`": '"label" must be pass or fail',
    r"Invalid enum value .* - at `\$\.mark`": '"mark" must be appeal or confirmed_miss',
    r"Object missing required field `case_key`": (
        '"case_key" is missing. An id can name several cases, so send the key, '
        "which every decision and review has"
    ),
}


def checked(fields: Json, kind: type[R], cause: str, mask: Mask) -> R:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        problem = str(error)
    for pattern, plainer in _PLAINER.items():
        problem = re.sub(pattern, plainer, problem)
    raise Unreadable(cause, mask(problem)[:500])


def signature(name: str, mask: Mask) -> str:
    """Who signs, masked. Many sign with an email address, which a `pii_scan` would make the
    same for all, so that one's label would correct another's. A digest keeps them apart."""
    name = name.strip()
    masked = mask(name)
    return name if masked == name else f"{masked[: NAME_CHARS_MAX - 10]} #{digest(name)[:8]}"
