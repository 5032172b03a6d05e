"""The Vercel AI SDK: model messages, UI messages, and the result of `generateText`."""

from ...schemas.jsontext import Json, JsonObject
from ..values import first_of, is_objects, object_at
from .dialect import Dialect, Part, Reply, Result, assistant, call, nothing
from .openai_chat import tool_call

_PREFIX = "tool-"
_SILENT = ("step-start", "source", "source-url", "source-document", "redacted-reasoning")
_SILENT += ("tool-approval-request", "tool-approval-response")


def _result(part: JsonObject) -> Result:
    output = first_of(part, "output", "result", "error")
    if isinstance(output, dict) and output.keys() == {"type", "value"}:
        output = output["value"]
    is_built_in = bool(part.get("providerExecuted"))
    return Result(output, part.get("toolCallId"), part.get("toolName"), is_built_in)


def ui_tool(part: JsonObject) -> Part:
    """In a UI message one part holds a call and its result, and the type may name the tool."""
    name = part.get("toolName") or part.get("type", "").removeprefix(_PREFIX)
    made = call(name, first_of(part, "input", "args", "rawInput"), part.get("toolCallId"))
    has_result = first_of(part, "output", "result") is not None
    return [made, _result({**part, "toolName": name})] if has_result else made


def is_ui_tool(part: JsonObject) -> bool:
    return "toolCallId" in part and ("toolName" in part or _PREFIX in part.get("type", ""))


def _message(value: JsonObject) -> JsonObject | None:
    """Before version 5, a UI message repeats its parts as content and as `toolInvocations`."""
    if "toolInvocations" not in value or "role" not in value:
        return None
    parts = value.get("parts") or [*(value["toolInvocations"] or ()), value.get("content")]
    return {"role": value["role"], "content": parts}


def _reply(value: JsonObject) -> Reply | None:
    if "finishReason" not in value or value.keys().isdisjoint(("steps", "toolCalls", "usage")):
        return None
    if value.keys().isdisjoint(("text", "content", "object", "steps")):
        return None
    steps = value["steps"] if is_objects(value.get("steps")) else [value]
    response = object_at(value, "response")
    return Reply([[_step(one) for one in steps]], response.get("modelId"), response.get("id"))


def _step(step: JsonObject) -> JsonObject:
    results = [_result(one) for one in step.get("toolResults") or ()]
    calls = [tool_call(one) for one in step.get("toolCalls") or ()]
    content: Json = step.get("content") or [first_of(step, "text", "object"), *calls, *results]
    finish = step.get("finishReason")
    return assistant(content, finish.get("unified") if isinstance(finish, dict) else finish)


DIALECT = Dialect(
    parts={
        "tool-call": tool_call,
        "tool-result": _result,
        "tool-error": _result,
        "tool-invocation": lambda part: ui_tool(object_at(part, "toolInvocation")),
        **dict.fromkeys(_SILENT, nothing),
    },
    marks=("toolInvocations", "finishReason"),
    message=_message,
    reply=_reply,
)
