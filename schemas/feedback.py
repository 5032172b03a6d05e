"""What an end user thought of an answer. It is no random sample, so it is never a label."""

import re
from collections.abc import Mapping
from math import isfinite
from typing import Annotated

import msgspec

from .errors import Unreadable
from .jsontext import Json, as_text
from .records import Decision, Record
from .requests import TEXT_CHARS_MAX, Mask, Name, Text, checked
from .times import Timestamp

_THUMBS = {"up": False, "true": False, "down": True, "false": True}
# A larger number is no rating, and may be a phone's or an account's.
_RATING_MAX = 1000
_is_trace_id = re.compile("[0-9a-fA-F]{32}").fullmatch
_is_number = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?").fullmatch


class Feedback(Record, frozen=True, kw_only=True):
    """A user's thumb, rating or comment, masked. A later one of that name replaces it."""

    # A case's id, trace id or key, masked as its decision has it.
    ref: str
    name: str
    # A thumb, a number or a word. It is null where the user only commented.
    value: str | None = None
    comment: str = ""
    at: Timestamp


class FeedbackRequest(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    ref: Text | int
    name: Name
    value: Name | bool | int | float | None = None
    comment: Annotated[str, msgspec.Meta(max_length=TEXT_CHARS_MAX)] | None = None


def checked_request(fields: Json, mask: Mask) -> FeedbackRequest:
    sent = checked(fields, FeedbackRequest, "bad_feedback", mask)
    if sent.value is None and not (sent.comment or "").strip():
        raise Unreadable("bad_feedback", 'it needs a "value" or a "comment"')
    return sent


def make_feedback(fields: Json, now: Timestamp, mask: Mask, mask_id: Mask) -> Feedback:
    """`fields` are those of `FeedbackRequest`. `mask_id` masks as the log's plans do."""
    sent = checked_request(fields, mask)
    value = None if sent.value is None else _spelled(as_text(sent.value).strip())
    name, value, comment = mask([sent.name.strip(), value, (sent.comment or "").strip()])
    ref = reference(mask_id(str(sent.ref)))
    return Feedback(ref=ref, name=name, value=value, comment=comment, at=now)


def reference(name: Json) -> str:
    """An id as feedback is matched by it. A trace id is the same in capitals."""
    text = as_text(name)
    return text.lower() if _is_trace_id(text) else text


def refs_of(decision: Decision) -> set[str]:
    """The ids by which feedback can name this case."""
    ids = decision.case_id, decision.case_key, decision.source.get("trace_id")
    return {reference(one) for one in ids if one is not None}


def number_in(value: str | None) -> float | None:
    return float(value) if value and _is_number(value) and isfinite(float(value)) else None


def is_free_text(value: str | None) -> bool:
    if (number := number_in(value)) is not None:
        return abs(number) > _RATING_MAX
    return value is not None and value not in _THUMBS


def is_negative(name: str, value: str | None, negative_at_most: Mapping[str, float]) -> bool:
    if (number := number_in(value)) is None:
        return _THUMBS.get(value or "", False)
    return name in negative_at_most and number <= negative_at_most[name]


def _spelled(value: str) -> str:
    """One spelling for each value, so that 2 and "2.0", or "Down" and "down", count together."""
    if (number := number_in(value)) is not None:
        return repr(number).removesuffix(".0")
    return value.lower() if value.lower() in _THUMBS else value
