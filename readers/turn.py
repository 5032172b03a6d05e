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
    last = last_reply(output)
    final = Message("assistant") if last is None else output[last]
    sample: JsonObject = {"output_text": final.text, **_done_in(output)}
    if final.finish in CUT_OFF:
        sample["cut_off"] = final.finish
    item: JsonObject = {}
    before = _as_chat(history)
    if messages := before + _as_chat(output[:last]):
        if asked := [one["content"] for one in messages if one["role"] == "user"]:
            item["question"] = asked[-1]
        item["messages"], sample["first_step"] = messages, len(before)
    since_request = (*history[request_end(history) :], *output)
    results = [one.text for one in since_request if one.role == "tool"]
    if messages or documents or results:
        item["context"] = list(documents or filter(None, results))
    return item, sample


def _done_in(output: Sequence[Message]) -> JsonObject:
    """The fields of a sample to which every message adds: calls, reasoning and unread parts."""
    calls, thoughts, unread, lacks_call = [], [], [], False
    for one in output:
        if one.role == "assistant" or one.role not in ROLES:
            calls += map(ToolCall.as_chat, one.calls)
            unread += unread_in(one)
            if one.reasoning:
                thoughts.append(one.reasoning)
            lacks_call = not one.calls and (lacks_call or one.finish in CALLED)
    if lacks_call:
        unread.append("The model stopped to call a tool, and that call is not in the record.")
    done: JsonObject = {"output_tools": calls}
    if thoughts:
        done["output_reasoning"] = "\n".join(thoughts)
    if unread:
        done["unread"] = unread
    return done


def with_final_answer(output: list[Message]) -> list[Message]:
    """Where the last reply gives its answer to a tool, that answer follows it as text."""
    last = last_reply(output)
    for call in () if last is None else output[last].calls:
        if call.name in _FINAL_ANSWER_TOOLS:
            given = decoded(call.arguments)
            is_wrapped = isinstance(given, dict) and given.keys() in ({"answer"}, {"response"})
            text = as_text(next(iter(given.values()))) if is_wrapped else call.arguments
            return [*output, Message("assistant", text)]
    return output


def last_reply(messages: Sequence[Message]) -> int | None:
    """The index of the last assistant message."""
    for number in reversed(range(len(messages))):
        if messages[number].role == "assistant":
            return number
    return None


def request_end(messages: Sequence[Message]) -> int:
    """The index after the last user message: what follows was done to answer it."""
    for number in reversed(range(len(messages))):
        if messages[number].role == "user" and not messages[number].call_id:
            return number + 1
    return 0


def _with_lost_calls(history: Sequence[Message], output: Sequence[Message]) -> Sequence[Message]:
    """A result that names its tool shows that the tool was called, even if no message says so."""
    if not [one for one in output if one.name and one.role == "tool"]:
        return output
    calls = [call for one in (*history, *output) for call in one.calls]
    known = {call.name for call in calls} | {call.id for call in calls if call.id}
    whole: list[Message] = []
    for one in output:
        if one.role == "tool" and one.name and known.isdisjoint((one.name, one.call_id)):
            whole.append(Message("assistant", calls=(ToolCall(one.name, id=one.call_id),)))
        whole.append(one)
    return whole


def _as_chat(messages: Sequence[Message]) -> list[JsonObject]:
    """A reply that says and calls nothing is left out."""
    return [one.as_chat() for one in messages if one.text or one.calls or one.role != "assistant"]


def unread_in(message: Message) -> Sequence[str]:
    """A speaker that is not known may be the application."""
    if message.role in ROLES:
        return message.unread if message.role == "assistant" else ()
    return [as_text(replace(message, calls=()).as_chat())]
