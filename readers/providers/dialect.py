"""What the file of a dialect gives. It translates one level, and `messages` does the rest."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.messages import ToolCall
from ..values import text_or_none

# The finish reason of a stream whose last chunk is missing.
INTERRUPTED = "interrupted"


class Reasoning(NamedTuple):
    content: Json


class Media(NamedTuple):
    """An image, a sound or a file. Its bytes are left behind."""

    kind: str


class Result(NamedTuple):
    content: Json
    call_id: Json = None
    name: Json = None
    # The provider ran the tool within one reply, so the reply goes on after it.
    is_built_in: bool = False


# Text is a string, and None is nothing. An object or a list is read as parts in its turn.
Part = str | Reasoning | Media | Result | ToolCall | JsonObject | list | None


class Reply(NamedTuple):
    """What an envelope holds. Each choice is an assistant's message, or a list of messages."""

    choices: list[Json]
    model: Json = None
    id: Json = None
    # A request that the envelope repeats.
    request: Json = None


class Stream(NamedTuple):
    is_chunk: Callable[[JsonObject], bool]
    is_last: Callable[[JsonObject], bool]
    # The envelope that the same call gives when it is not streamed.
    join: Callable[[list[JsonObject]], JsonObject]
    # Tells apart the chunks of calls that were logged side by side.
    id_of: Callable[[JsonObject], Json] = lambda _: None
    # Where chunks have no id, this tells where the next call's begin.
    is_first: Callable[[JsonObject], bool] | None = None


class Dialect(NamedTuple):
    # By a part's "type".
    parts: Mapping[str, Callable[[JsonObject], Part]] = {}
    # For parts with no type: by the key that holds the content, which the function is given.
    keys: Mapping[str, Callable[[Json], Part]] = {}
    # Each of its messages, replies and chunks has one of these keys. It is shown no other object.
    marks: tuple[str, ...] = ()
    # Each gives None for an object that is not of this dialect. A message gets the chat shape.
    message: Callable[[JsonObject], JsonObject | None] | None = None
    reply: Callable[[JsonObject], Reply | None] | None = None
    # A tool's definition, as a list of definitions in the chat shape.
    tool: Callable[[JsonObject], list[JsonObject] | None] | None = None
    stream: Stream | None = None


def call(name: Json, arguments: Json, call_id: Json = None, *, is_custom: bool = False) -> ToolCall:
    text = "" if arguments is None else as_text(arguments)
    return ToolCall(text_or_none(name) or "", text, text_or_none(call_id), is_custom)


def assistant(content: Json, finish: Json = None) -> JsonObject:
    return {"role": "assistant", "content": content, "finish_reason": finish}


def function(name: Json, description: Json, parameters: Json) -> JsonObject:
    given = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": {k: v for k, v in given.items() if v is not None}}


def media(part: JsonObject) -> Media:
    return Media(part["type"])


def nothing(_: Json) -> None:
    return None
