"""Makes an `Override` of what a person or another tool sends, and reads the `overrides` topic."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal

import msgspec

from . import jsontext, times
from .errors import Unreadable
from .jsontext import Json, JsonObject
from .labels import Label, LabelRequest, make_label
from .records import Override, Record
from .requests import Digest, Mask, Name, Text, checked, signature
from .times import Timestamp

_EXCERPT_BYTES_MAX = 256 * 1024


class OverrideRequest(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    case_key: Digest
    # For whoever reads the topic. The key alone says which case is meant.
    case_id: str | None = None
    amends: Digest
    to: Literal["pass", "fail", "review"]
    owner: Name
    reason: Text
    evidence: Text
    expires_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    excerpt: JsonObject = {}


def make_override(fields: Json, now: Timestamp, mask: Mask) -> Override:
    """Its id is a digest of its content, so sending it twice makes one revision."""
    sent = checked(fields, OverrideRequest, "bad_override", mask)
    try:
        expires_at = sent.expires_at and times.timestamp(sent.expires_at)
        excerpt_bytes = len(jsontext.dumps_record(sent.excerpt))
    except OverflowError:
        raise Unreadable("bad_override", '"expires_at" is out of range') from None
    except ValueError as error:
        raise Unreadable("past_limit", str(error)) from None
    if expires_at and expires_at <= now:
        raise Unreadable("bad_override", '"expires_at" is in the past')
    if excerpt_bytes > _EXCERPT_BYTES_MAX:
        raise Unreadable("past_limit", '"excerpt" takes more than 256 KiB')
    owner = signature(sent.owner, mask)
    reason, evidence = mask([sent.reason, sent.evidence])
    return Override(
        id=jsontext.digest(
            [sent.case_key, sent.amends, sent.to, owner, reason, evidence, expires_at]
        ),
        case_key=sent.case_key,
        amends=sent.amends,
        to=sent.to,
        owner=owner,
        reason=reason,
        evidence=evidence,
        expires_at=expires_at,
        excerpt=mask(sent.excerpt),
        at=now,
    )


def standing(overrides: Iterable[Override], now: Timestamp) -> dict[str, Override]:
    """By case key, each last override that has not expired. Give them oldest first."""
    last = {one.case_key: one for one in overrides}
    return {key: one for key, one in last.items() if (one.expires_at or "~") > now}


def as_request(record: Override | Label) -> JsonObject:
    """The JSON for `overrides` from which intake makes this same record."""
    shape = LabelRequest if isinstance(record, Label) else OverrideRequest
    return {key: getattr(record, key) for key in shape.__struct_fields__ if key != "case_id"}


def read_override_or_label(data: bytes, now: Timestamp, mask: Mask) -> Override | Label:
    """From a message in JSON or Avro. JSON with a `label` or a `criterion` is a label."""
    from . import codec

    fields = _sent(codec.decode(data)) if data.startswith(codec.MARKER) else None
    fields = fields or jsontext.parse_record(data)
    is_label = isinstance(fields, dict) and ("label" in fields or "criterion" in fields)
    return (make_label if is_label else make_override)(fields, now, mask)


def _sent(record: Record) -> JsonObject:
    if not isinstance(record, Override | Label):
        raise Unreadable("wrong_record", "Avro on overrides must be an Override or a Label")
    return as_request(record)
