"""Gemini and Vertex AI, in the REST API's camel case and the SDK's snake case."""

from collections import defaultdict

from ...schemas.jsontext import Json, JsonObject, as_text
from ..values import first_of, is_objects, object_at
from .dialect import (
    INTERRUPTED,
    Dialect,
    Media,
    Part,
    Reply,
    Result,
    Stream,
    assistant,
    call,
    function,
    nothing,
)
from .openai_chat import tool_call

_FINISH = ("finishReason", "finish_reason")
_USAGE = ("usageMetadata", "usage_metadata")


def _media(data: JsonObject) -> Media:
    return Media(as_text(first_of(data, "mimeType", "mime_type") or "file"))


def _result(response: JsonObject) -> Result:
    return Result(response.get("response"), response.get("id"), response.get("name"))


def _has_parts(content: Json) -> bool:
    return isinstance(content, dict) and isinstance(content.get("parts"), list)


def _is_response(value: JsonObject) -> bool:
    candidates = value.get("candidates")
    if not candidates:
        feedback = object_at(value, "promptFeedback", "prompt_feedback")
        return first_of(feedback, "blockReason", "block_reason") is not None
    first = candidates[0] if is_objects(candidates) else {}
    return _has_parts(first.get("content")) or first_of(first, *_FINISH) is not None


def _reply(value: JsonObject) -> Reply | None:
    model = first_of(value, "modelVersion", "model_version")
    if _is_response(value):
        # With no candidate, the prompt was blocked.
        choices = [_choice(one) for one in value.get("candidates") or [{"finishReason": "SAFETY"}]]
        # The SDK may have called tools by itself on the way to this answer.
        if steps := value.get("automatic_function_calling_history"):
            made = [one for one in steps[_turn_start(steps) :] if isinstance(one, dict)]
            choices = [[*made, choice] for choice in choices]
        return Reply(choices, model, first_of(value, "responseId", "response_id"))
    # One candidate alone, or an event of the Agent Development Kit.
    if _has_parts(content := object_at(value, "content")) and content.get("role") == "model":
        return Reply([_choice(value)], model)
    return None


def _turn_start(contents: list[JsonObject]) -> int:
    asked = (
        number + 1
        for number, content in enumerate(contents)
        if content.get("role") == "user" and any(p.get("text") for p in content.get("parts") or ())
    )
    return max(asked, default=0)


def _choice(candidate: JsonObject) -> JsonObject:
    parts: list[Part] = [*(object_at(candidate, "content").get("parts") or ())]
    grounding = object_at(candidate, "groundingMetadata", "grounding_metadata")
    if queries := first_of(grounding, "webSearchQueries", "web_search_queries"):
        parts.insert(0, call("google_search", {"queries": queries}))
    return assistant(parts, first_of(candidate, *_FINISH))


def _is_chunk(value: JsonObject) -> bool:
    """A chunk has the shape of a whole response. The last may have nothing but the usage."""
    if "candidates" in value:
        return _is_response(value)
    return first_of(value, *_USAGE) is not None and "responseId" in value


def _is_last(chunk: JsonObject) -> bool:
    return any(first_of(one, *_FINISH) for one in chunk.get("candidates") or [{_FINISH[0]: True}])


def _join(chunks: list[JsonObject]) -> JsonObject:
    if len(chunks) == 1:
        return chunks[0]
    by_index: dict[int, list[JsonObject]] = defaultdict(list)
    for chunk in chunks:
        for candidate in chunk.get("candidates") or ():
            by_index[candidate.get("index") or 0].append(_choice(candidate))
    candidates = [
        {
            "content": {"parts": [part for piece in pieces for part in piece["content"]]},
            "finishReason": pieces[-1]["finish_reason"] or INTERRUPTED,
        }
        for _, pieces in sorted(by_index.items())
    ]
    return {**chunks[-1], "candidates": candidates}


def _tool(tool: JsonObject) -> list[JsonObject] | None:
    declared = first_of(tool, "functionDeclarations", "function_declarations")
    if declared is None:
        is_search = first_of(tool, "googleSearch", "google_search") is not None
        runs_code = first_of(tool, "codeExecution", "code_execution") is not None
        name = "google_search" if is_search else "code_execution" if runs_code else None
        return [{"type": name}] if name else None
    keys = ("parametersJsonSchema", "parameters_json_schema", "parameters")
    return [
        function(one.get("name"), one.get("description"), _json_schema(first_of(one, *keys)))
        for one in declared
    ]


def _json_schema(schema: Json) -> Json:
    """Gemini's own schemas have types in capitals, and its SDK writes unset keywords as null."""
    if isinstance(schema, list):
        return [_json_schema(inner) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: value.lower() if key == "type" and isinstance(value, str) else _json_schema(value)
        for key, value in schema.items()
        if value is not None
    }


DIALECT = Dialect(
    keys={
        **dict.fromkeys(("functionCall", "function_call"), tool_call),
        **dict.fromkeys(("functionResponse", "function_response"), _result),
        **dict.fromkeys(("inlineData", "inline_data", "fileData", "file_data"), _media),
        **dict.fromkeys(("executableCode", "executable_code"), lambda c: call("code_execution", c)),
        **dict.fromkeys(
            ("codeExecutionResult", "code_execution_result"),
            lambda result: Result(result.get("output"), is_built_in=True),
        ),
        **dict.fromkeys(("thought", "thoughtSignature", "thought_signature"), nothing),
        **dict.fromkeys(("videoMetadata", "video_metadata", "media_resolution"), nothing),
    },
    marks=("candidates", "content", "promptFeedback", "prompt_feedback", "responseId"),
    reply=_reply,
    tool=_tool,
    stream=Stream(_is_chunk, _is_last, _join, lambda c: first_of(c, "responseId", "response_id")),
)
