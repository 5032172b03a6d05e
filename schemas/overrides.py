"""Makes an `Override` of what a person or another tool sends."""

import re
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Literal

import msgspec

from . import jsontext, times
from .errors import Unreadable
from .jsontext import Json
from .records import Override
from .times import Timestamp

_Name = Annotated[str, msgspec.Meta(pattern=r"\S", max_length=200)]
_Text = Annotated[str, msgspec.Meta(pattern=r"\S", max_length=10_000)]
_Digest = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}$")]


class _Request(msgspec.Struct, forbid_unknown_fields=True):
    case_key: _Digest
    amends: _Digest
    to: Literal["pass", "fail", "review"]
    owner: _Name
    reason: _Text
    evidence: _Text
    expires_at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


def make_override(fields: Json, now: Timestamp, mask: Callable[[Json], Json]) -> Override:
    """Its id is a digest of its content, so sending it twice makes one revision."""
    try:
        request = msgspec.convert(fields, _Request)
    except msgspec.ValidationError as error:
        problem = re.sub(
            r"Invalid enum value .* - at", "Expected pass, fail or review - at", str(error)
        )
        raise Unreadable("bad_override", mask(problem)[:500]) from None
    expires_at = request.expires_at and times.timestamp(request.expires_at)
    if expires_at and expires_at <= now:
        raise Unreadable("bad_override", '"expires_at" is in the past')
    owner, reason, evidence = mask([request.owner, request.reason, request.evidence])
    content = [request.case_key, request.amends, request.to, owner, reason, evidence, expires_at]
    return Override(
        id=jsontext.digest(content),
        case_key=request.case_key,
        amends=request.amends,
        to=request.to,
        owner=owner,
        reason=reason,
        evidence=evidence,
        expires_at=expires_at,
        at=now,
    )


def read_override(data: bytes, now: Timestamp, mask: Callable[[Json], Json]) -> Override:
    """From a message in JSON or Avro."""
    from . import codec

    if not data.startswith(codec.MARKER):
        return make_override(jsontext.parse_record(data), now, mask)
    sent = codec.decode(data)
    if not isinstance(sent, Override):
        raise Unreadable("wrong_record", "an Avro record on overrides must be an Override")
    return make_override({key: getattr(sent, key) for key in _Request.__struct_fields__}, now, mask)
