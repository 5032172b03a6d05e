"""Tells a provider's envelope from an answer that merely is JSON, and reads the envelope."""

import re
from typing import NamedTuple

from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.messages import ROLES, Message, ToolCall
from ..values import decoded, is_objects, text_or_none
from .dialect import Reasoning, Reply, Stream, assistant
from .dialects import KEYS, dialects_of
from .messages import (
    CALL_KEYS,
    CONTENT_KEYS,
    FINISH_KEYS,
    MESSAGE_KEYS,
    Leaf,
    Unknown,
    calls_in,
    in_chat_shape,
    leaves_of,
    messages_of,
    role_in,
    role_of,
)

_TEXT_KEYS = {"type", "text", "content", "annotations", "citations", "logprobs", "id", "index"}
_TEXT_KEYS |= {"cache_control", "providerOptions", "providerMetadata", "state", "extras"}
_USAGE_KEYS = {"usage", "usageMetadata", "usage_metadata", "token_usage", "prompt_eval_count"}
_USAGE_KEYS |= {"prompt_token_count", "generation_token_count", "inputTextTokenCount"}
_ONLY_IN_REPLIES = ("text-delta", "tool_use", "tool_call", "tool-call", "ToolCallRequestEvent")
_PART_KEYS = {"type", "toolCallId", *KEYS}
_DEPTH_MAX = 6

# Every envelope has a key that ends in one of these.
_MARKS = ("role", "type", "from", "choices", "candidates", "generations", "Call", "Calls", "_call")
_MARKS += ("_calls", "toolUse", "toolName", "CallId", "_reason", "Reason", "usage", "Metadata")
_MARKS += ("usage_metadata", "BlockDelta", "BlockStart", "part_kind", "done", "tool_name")
_MARKS += ("returnControl",)
# An SDK's object as Python prints it, or the start of an envelope whose end is missing.
_PRINTED = re.compile(
    r"\[?\w*(?:Completion|Message|Response|Result|Output|Event|Block|Chunk|Generation)\w*\(\w+="
    r"|content=.{0,100000}? additional_kwargs=|<[\w.]+ object at 0x"
    r"|model='[^']*' created_at=",
    re.DOTALL,
)
_BROKEN = re.compile(r"""["']role\\*["']:\s*\\*["'](?:assistant|model)|"chatcmpl-|"resp_|"lc":""")


class Answer(NamedTuple):
    """A reply that has been read. Each choice is one message or more."""

    choices: list[list[Message]]
    model: str | None = None
    id: str | None = None
    request: Json = None

    @property
    def messages(self) -> list[Message]:
        return [message for choice in self.choices for message in choice]

    @property
    def calls(self) -> list[ToolCall]:
        return [call for message in self.messages for call in message.calls]


def answer_of(output: Json) -> Answer:
    """What a model's output says: its envelope's messages, or else the output itself."""
    if answer := unwrapped(output):
        return answer
    text = "" if output is None else as_text(output)
    return unread_answer(text) if is_foreign(output) else Answer([[Message("assistant", text)]])


def unread_answer(*texts: str) -> Answer:
    return Answer([[Message("assistant", unread=texts)]])


def unwrapped(value: Json) -> Answer | None:
    """None unless this is an envelope, a message or a stream of a known dialect."""
    if isinstance(value, str):
        value = _events_in(value) or (decoded(value) if may_be_wrapped(value) else None)
    reply = _reply_in(value)
    if reply is None:
        return None
    choices = [messages_of(choice, "assistant") for choice in reply.choices]
    return Answer(choices, text_or_none(reply.model), text_or_none(reply.id), reply.request)


def is_embedding(body: Json) -> bool:
    """Or another reply that no model wrote in words."""
    if not isinstance(body, dict):
        return False
    is_moderation = as_text(body.get("id")).startswith("modr-")
    return is_moderation or bool(body.keys() & {"embedding", "embeddings", "data"})


def enveloped(body: Json) -> Answer:
    """A provider's body is never the answer itself, so one that is new to us stays unread."""
    return unwrapped(body) or unread_answer(as_text(body))


def may_be_wrapped(text: str) -> bool:
    """A quick test that every envelope passes, and that most answers do not."""
    start = text[:200].lstrip()
    if start.startswith(("{", "[", '"{', '"[')):
        # Nearly every case comes here, and a regular expression took a third of its whole cost.
        for before_colon in text.split(":"):
            if before_colon.rstrip("\\\"' ").endswith(_MARKS):
                return True
    return start.startswith(("data:", "event:")) or _PRINTED.match(text) is not None


def is_foreign(output: Json) -> bool:
    """Whether an output that no dialect reads looks like an envelope all the same."""
    if isinstance(output, str):
        if not may_be_wrapped(output):
            return False
        if isinstance(parsed := decoded(output), str):
            is_cut = output.lstrip().startswith(("{", "[", '"')) and _BROKEN.search(output)
            return bool(is_cut or _PRINTED.match(output))
        output = parsed
    return _holds_reply(output, _DEPTH_MAX)


def conversation_in(value: Json) -> list[Message] | None:
    """The messages of a conversation or of an agent's state, if the assistant speaks in it."""
    given = decoded(value)
    state = given if isinstance(given, dict) else {"messages": given}
    listed = decoded(state.get("messages", state.get("conversations")))
    if not isinstance(listed, list) or not any(role_in(entry) in ROLES for entry in listed):
        return None
    messages = with_structured_answer(messages_of(listed, ""), state)
    return messages if any(message.role == "assistant" for message in messages) else None


def with_structured_answer(messages: list[Message], state: JsonObject) -> list[Message]:
    """A LangGraph agent with a response format gives its answer beside its messages."""
    answer = state.get("structured_response")
    return messages if answer is None else [*messages, Message("assistant", as_text(answer))]


def stream_of(chunk: Json) -> Stream | None:
    for dialect in dialects_of(chunk) if isinstance(chunk, dict) else ():
        if dialect.stream and dialect.stream.is_chunk(chunk):
            return dialect.stream
    return None


def _events_in(text: str) -> list[Json] | None:
    """The chunks in the raw body of a streamed reply."""
    if not text[:200].lstrip().startswith(("data:", "event:")):
        return None
    lines = (line[5:].strip() for line in text.splitlines() if line.startswith("data:"))
    return [decoded(line) for line in lines if line != "[DONE]"] or None


def _reply_in(value: Json) -> Reply | None:
    if isinstance(value, list):
        return _reply_in_list(value) if value else None
    if not isinstance(value, dict):
        return None
    for dialect in dialects_of(value):
        if dialect.reply and (reply := dialect.reply(value)):
            return reply
    if _is_lone_message(value):
        return Reply([value], value.get("model"))
    is_part = "role" not in value and not _PART_KEYS.isdisjoint(value)
    return Reply([assistant([value])]) if is_part and any(map(_is_call, leaves_of(value))) else None


def _reply_in_list(entries: list[Json]) -> Reply | None:
    if stream := stream_of(entries[0]):
        chunks = [one for one in entries if isinstance(one, dict) and stream.is_chunk(one)]
        others = [one for one in entries if not (isinstance(one, dict) and stream.is_chunk(one))]
        reply = _reply_in(stream.join(chunks))
        if reply and others:
            reply.choices[-1] = [Unknown(as_text(others)), reply.choices[-1]]
        return reply
    if not is_objects(entries):
        return None
    if roles := set(map(role_in, entries)) - {None}:
        is_reply = roles <= {"assistant", "tool"} and any(map(_is_lone_message, entries))
        return Reply([entries]) if is_reply else None
    if _are_parts(entries):
        return Reply([assistant(entries)])
    # Choices, or the events of an agent.
    replies = [reply for entry in entries if (reply := _reply_in(entry))]
    if len(replies) < len(entries):
        return None
    return Reply([[choice for reply in replies for choice in reply.choices]])


def _is_lone_message(value: JsonObject) -> bool:
    chat = in_chat_shape(value)
    if chat is not None and role_of(chat) != "assistant":
        return False
    if _lists_call(chat or value):
        return True
    if chat is None or chat.keys().isdisjoint((*CONTENT_KEYS, *CALL_KEYS, "refusal", "audio")):
        return False
    # With other keys than a message has, and no call, it is JSON that the model wrote.
    others = (inner for key, inner in chat.items() if key not in MESSAGE_KEYS)
    return not any(others) or any(one.calls for one in messages_of(chat, "assistant"))


def _lists_call(value: JsonObject) -> bool:
    has_list = not value.keys().isdisjoint(CALL_KEYS)
    return has_list and any(call.name and call.arguments for call in calls_in(value))


def _is_call(leaf: Leaf) -> bool:
    return isinstance(leaf, ToolCall) and bool(leaf.name and (leaf.id or leaf.arguments))


def _are_parts(parts: list[JsonObject]) -> bool:
    """With a call among them they are. Text alone is, if nothing else is in its part."""
    leaves = list(leaves_of(parts))
    if any(map(_is_call, leaves)):
        return True
    if any(isinstance(leaf, Unknown) for leaf in leaves):
        return False
    texts = [part for part in parts if part.get("type") in ("text", "output_text")]
    if any("type" not in part for part in parts) or any(p.keys() - _TEXT_KEYS for p in texts):
        return False
    return any(isinstance(leaf, str | Reasoning) for leaf in leaves)


def _holds_reply(value: Json, depth: int) -> bool:
    """Only what a model would not write counts: calls, token counts, and chunks."""
    if isinstance(value, list):
        return depth > 0 and any(_holds_reply(inner, depth - 1) for inner in value)
    if not isinstance(value, dict):
        return False
    has_usage, has_finish = not _USAGE_KEYS.isdisjoint(value), value.keys() & {*FINISH_KEYS}
    if has_usage and (has_finish or "model" in value and "id" in value):
        return True
    kind = as_text(value.get("type"))
    if kind in _ONLY_IN_REPLIES or stream_of(value) or "returnControl" in value:
        return True
    if "tool_name" in value and not value.keys().isdisjoint(("id", "tool_call_id", "tool_id")):
        return True
    if value.get("object") in ("chat.completion", "response") or "toolUse" in value:
        return True
    if _lists_call(value):
        return True
    return depth > 0 and any(_holds_reply(inner, depth - 1) for inner in value.values())
