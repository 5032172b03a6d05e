"""Lays the messages of one turn out as a case's `item` and `sample`."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..schemas.jsontext import Json, JsonObject, as_text
from ..schemas.messages import ROLES, Message, ToolCall
from .values import decoded

# Why a provider stops a reply before the model has finished it.
CUT_OFF = {
    *("length", "max_tokens", "max_output_tokens", "model_length", "incomplete", "pause_turn"),
    *("model_context_window_exceeded", "content_filter", "content-filter", "content_filtered"),
    *("guardrail_intervened", "refusal", "safety", "recitation", "blocklist", "spii"),
    *("prohibited_content", "image_safety", "malformed_function_call", "error", "interrupted"),
}
CALLED = ("tool_calls", "tool_call", "tool-calls", "tool_use", "function_call")
_FINAL_ANSWER_TOOLS = ("final_answer", "final_result")


def turn_of(
    history: Sequence[Message], output: Sequence[Message], documents: Sequence[Json] = ()
) -> tuple[JsonObject, JsonObject]:
    """The item and the sample. The last assistant message of `output` is the final answer."""
    output = _with_lost_calls(history, output)
    last = max((n for n, one in enumerate(output) if one.role == "assistant"), default=len(output))
    final = output[last] if last < len(output) else Message("assistant")
    before = [one for one in history if _says_something(one)]
    steps = [one for one in output[:last] if _says_something(one)]
    said = [one for one in output if one.role == "assistant" or one.role not in ROLES]
    sample: JsonObject = {
        "output_text": final.text,
        "output_tools": [call.as_chat() for one in said for call in one.calls],
    }
    if reasoning := "\n".join(one.reasoning for one in said if one.reasoning):
        sample["output_reasoning"] = reasoning
    unread = [text for one in said for text in unread_in(one)]
    last_call = max((n for n, one in enumerate(said) if one.calls), default=-1)
    if any(one.finish in CALLED for one in said[last_call + 1 :]):
        unread.append("The model stopped to call a tool, and that call is not in the record.")
    if unread:
        sample["unread"] = unread
    if final.finish in CUT_OFF:
        sample["cut_off"] = final.finish
    item: JsonObject = {}
    results = [one.text for one in (*_since_request(history), *output) if one.role == "tool"]
    if before or steps:
        asked = (one.text for one in reversed([*before, *steps]) if one.role == "user")
        item["question"] = next(asked, None)
        item["messages"] = [one.as_chat() for one in (*before, *steps)]
        sample["first_step"] = len(before)
    if before or steps or documents or results:
        item["context"] = list(documents) or [text for text in results if text]
    return {key: value for key, value in item.items() if value is not None}, sample


def with_final_answer(output: list[Message]) -> list[Message]:
    """Where the last reply gives its answer to a tool, that answer follows it as text."""
    last = next((one for one in reversed(output) if one.role == "assistant"), None)
    for call in last.calls if last else ():
        if call.name in _FINAL_ANSWER_TOOLS:
            given = decoded(call.arguments)
            is_wrapped = isinstance(given, dict) and given.keys() in ({"answer"}, {"response"})
            text = as_text(next(iter(given.values()))) if is_wrapped else call.arguments
            return [*output, Message("assistant", text)]
    return output


def request_end(messages: Sequence[Message]) -> int:
    """The index after the last user message: what follows was done to answer it."""
    asking = (n + 1 for n, one in enumerate(messages) if one.role == "user" and not one.call_id)
    return max(asking, default=0)


def _with_lost_calls(history: Sequence[Message], output: Sequence[Message]) -> Sequence[Message]:
    """A result that names its tool shows that the tool was called, even if no message says so."""
    if not any(one.role == "tool" and one.name for one in output):
        return output
    calls = [call for one in (*history, *output) for call in one.calls]
    known = {call.name for call in calls} | {call.id for call in calls if call.id}
    whole: list[Message] = []
    for one in output:
        if one.role == "tool" and one.name and known.isdisjoint((one.name, one.call_id)):
            whole.append(Message("assistant", calls=(ToolCall(one.name, id=one.call_id),)))
        whole.append(one)
    return whole


def _since_request(messages: Sequence[Message]) -> Sequence[Message]:
    return messages[request_end(messages) :]


def _says_something(message: Message) -> bool:
    return bool(message.text or message.calls) or message.role != "assistant"


def unread_in(message: Message) -> Sequence[str]:
    """A speaker that is not known may be the application."""
    if message.role in ROLES:
        return message.unread if message.role == "assistant" else ()
    return [as_text(replace(message, calls=()).as_chat())]
