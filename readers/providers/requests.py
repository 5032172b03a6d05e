"""Reads what a model was asked: its messages, and the tools on offer."""

from functools import lru_cache
from typing import NamedTuple

from ...schemas.jsontext import Json, JsonObject, as_text
from ...schemas.judge_mark import JUDGE_MARK
from ...schemas.messages import Message
from ..values import decoded, first_of, is_objects, object_at
from .dialect import function
from .dialects import TOOLS
from .messages import in_chat_shape, messages_of, prompt_messages

_MESSAGES = ("messages", "contents", "input", "prompt", "inputText", "new_message")
_REMEMBERED_CHARS_MAX = 64 * 1024
_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")


class Request(NamedTuple):
    messages: list[Message]
    tools: list[JsonObject]

    @property
    def is_from_judge(self) -> bool:
        # A judge opens with a system message. Into any other, a user could paste the mark.
        opening = self.messages[0] if self.messages else Message("user")
        return opening.role in ("system", "developer") and JUDGE_MARK in opening.text


def request_of(prompt: Json, system: Json = None, tools: Json = None) -> Request:
    """For text, a list of messages, or the whole body of a request."""
    given = decoded(prompt)
    if isinstance(given, dict) and not in_chat_shape(given):
        settings = {**object_at(given, "config"), **object_at(given, "toolConfig"), **given}
        system = system or first_of(settings, *_SYSTEM)
        tools = tools or first_of(settings, "tools", "functions")
        if not given.keys().isdisjoint((*_MESSAGES, *_SYSTEM)):
            given = first_of(given, *_MESSAGES)
        elif "parts" not in given:
            given = as_text(prompt)
    elif isinstance(given, list) and not any(isinstance(one, dict | list) for one in given):
        given = prompt
    if isinstance(given, list) and (offered := [one for one in given if _is_definition(one)]):
        given = [one for one in given if not _is_definition(one)]
        tools = tools or [one["content"] for one in offered]
    messages = prompt_messages(given or None)
    if opening := system_messages(system):
        messages = messages if messages[:1] == opening else opening + messages
    return Request(messages, tools_of(tools))


def tools_of(given: Json) -> list[JsonObject]:
    """The definitions. Those in OpenAI's or Anthropic's shape stay as they are."""
    if isinstance(given, str) and len(given) <= _REMEMBERED_CHARS_MAX:
        return _remembered(given)
    return _tools_in(given)


@lru_cache(32)
def _remembered(text: str) -> list[JsonObject]:
    """An agent offers the same tools in every call."""
    return _tools_in(text)


def _tools_in(given: Json) -> list[JsonObject]:
    listed, tools = decoded(given), []
    for tool in map(decoded, listed if isinstance(listed, list) else ()):
        if not isinstance(tool, dict):
            continue
        translations = (translate(tool) for translate in TOOLS)
        if (known := next((one for one in translations if one is not None), None)) is not None:
            tools += known
        elif isinstance(schema := tool.get("parameters"), str):
            tools.append(function(tool.get("name"), tool.get("description"), decoded(schema)))
        else:
            tools.append(tool)
    return tools


def name_of(tool: JsonObject) -> str:
    return as_text(first_of(object_at(tool, "function", "custom") or tool, "name", "type"))


def _is_definition(entry: Json) -> bool:
    """Langfuse lists the tools on offer among the messages."""
    is_tools = isinstance(entry, dict) and entry.get("role") == "tool" and "content" in entry
    return is_tools and "parameters" in object_at(object_at(entry, "content"), "function")


def system_messages(given: Json) -> list[Message]:
    system = decoded(given)
    if isinstance(system, dict):
        system = system.get("parts", system)
    if is_objects(system) and "role" in system[0]:
        return messages_of(system, "system")
    return messages_of({"role": "system", "content": system}, "system") if system else []
