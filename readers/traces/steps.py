"""What one span says, in the same form for every convention. It is stored on `spans`."""

from typing import Literal

import msgspec

from ...schemas.jsontext import Json, JsonObject
from ...schemas.messages import Message, ToolCall
from ...schemas.spans import Span

# A "prompt" is a log record that holds one message of a call's input.
Kind = Literal["model", "tool", "retrieval", "agent", "prompt", "other"]


class Step(msgspec.Struct, omit_defaults=True, kw_only=True, gc=False):
    id: str
    parent: str = ""
    kind: Kind = "other"
    start_ns: int = 0
    end_ns: int = 0
    failed: bool = False
    # A log record. Its parent is the span in which it was written.
    is_log: bool = False
    input: list[Message] = []
    # A model's choices; or what an agent said and did, as one.
    replies: list[list[Message]] = []
    tools: list[JsonObject] = []
    # Why a model call gives no case by itself: a key of `skips.SKIP_REASONS`.
    skip: str | None = None
    call: ToolCall | None = None
    result: str = ""
    documents: list[Json] = []
    # What an agent or a chain was asked.
    question: str | None = None
    # What could not be read of the span, as it came.
    unread: list[str] = []
    # The fields of a case that the span gives, by paths such as `slices.language`.
    fields: JsonObject = {}


encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder(Step).decode


def is_call(span: Span) -> bool:
    """Whether it records a model's call or a tool's."""
    return decode(span.step).kind in ("model", "tool")
