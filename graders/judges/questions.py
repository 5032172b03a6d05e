"""What `JudgeRequest.question` holds: all that an answer needs but an endpoint and a key.

This is a stored format. A new field needs a default, and a new meaning needs a new `kind`.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ...schemas.jsontext import JsonObject
from ...schemas.records import Status
from ..errors import GradingError

ABSTAIN = "abstain"

Repeats = Annotated[int, Meta(ge=1, le=25)]
VoteRule = Literal["majority", "unanimous"]
ReplyFormat = Literal["json_schema", "json_object", "text"]


class Stored(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Refuses a field from a later release, since ignoring it could change the answer."""


class PromptMessage(Stored, frozen=True):
    role: str
    # Text, or the parts of a chat message where it has an image or a sound.
    content: str | list[JsonObject]


class ChatQuestion(Stored, frozen=True, kw_only=True, tag_field="kind"):
    model: str
    parameters: JsonObject = {}
    response_format: ReplyFormat = "json_schema"
    repeats: Repeats = 1
    vote: VoteRule = "majority"


class LabelQuestion(ChatQuestion, frozen=True, kw_only=True, tag="label"):
    messages: list[PromptMessage]
    labels: list[str]
    passing_labels: list[str]


class ScoreQuestion(ChatQuestion, frozen=True, kw_only=True, tag="score"):
    messages: list[PromptMessage]
    range: tuple[float, float]
    pass_threshold: float


class PairwiseQuestion(ChatQuestion, frozen=True, kw_only=True, tag="pairwise"):
    output_as_a: list[PromptMessage]
    output_as_b: list[PromptMessage]


class CosineQuestion(Stored, frozen=True, kw_only=True, tag_field="kind", tag="cosine"):
    model: str
    texts: tuple[str, str]
    pass_threshold: float


class ObservedPart(Stored, frozen=True, kw_only=True, tag_field="kind", tag="observed"):
    """A part of a `multi` that needed no call."""

    status: Status
    label: str | None
    score: float | None
    evidence: JsonObject


class OwnCode(Stored, frozen=True, kw_only=True, tag_field="kind", tag="own_code"):
    """A part of a `multi` that the worker runs from its own file, if it has this version."""

    version: str
    item: JsonObject
    sample: JsonObject


Chat = LabelQuestion | ScoreQuestion | PairwiseQuestion
Call = Chat | CosineQuestion
Part = Call | ObservedPart | OwnCode


class MultiQuestion(Stored, frozen=True, kw_only=True, tag_field="kind", tag="multi"):
    parts: dict[str, Part]
    calculate_output: str
    pass_threshold: float


Question = Call | MultiQuestion

# A decoder keeps the analysis of the union, which `msgspec.convert` would repeat on each call.
_DECODER = msgspec.json.Decoder(Question)


def read_question(question: JsonObject) -> Question:
    try:
        return _DECODER.decode(msgspec.json.encode(question))
    except msgspec.ValidationError as error:
        message = f"This release cannot read the question ({error}). Upgrade the judges' worker."
        raise GradingError("unknown_question", message) from None


def calls_in(question: Question) -> dict[str, Call]:
    """The parts that need a model, by their key in a `multi`. A lone question has the key ""."""
    if isinstance(question, MultiQuestion):
        return {key: part for key, part in question.parts.items() if isinstance(part, Call)}
    return {"": question}


def conversations(question: Call) -> list[list[PromptMessage]]:
    """The messages of each call in one round."""
    match question:
        case PairwiseQuestion():
            return [question.output_as_a, question.output_as_b]
        case CosineQuestion():
            return [[PromptMessage("input", text) for text in question.texts]]
        case _:
            return [question.messages]


def prompts(question: JsonObject) -> list[list[dict[str, str]]]:
    """Each distinct prompt that the question sends, as text for people to read."""
    return [
        [{"role": message.role, "content": text_of(message)} for message in messages]
        for call in calls_in(read_question(question)).values()
        for messages in conversations(call)
    ]


def text_of(message: PromptMessage) -> str:
    if isinstance(message.content, str):
        return message.content
    return "\n".join(part.get("text", f"[{part['type']}]") for part in message.content)
