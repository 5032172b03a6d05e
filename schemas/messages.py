"""The one form of a message and of a tool call, whichever dialect they came in."""

from msgspec import Struct

from .jsontext import JsonObject

ROLES = ("system", "developer", "user", "assistant", "tool")


class ToolCall(Struct, frozen=True, omit_defaults=True, gc=False):
    """A call that no reader knows has no name, and its whole JSON as its arguments."""

    name: str
    # As the model wrote them. Parsing would drop the first value of a repeated key.
    arguments: str = ""
    id: str | None = None
    # A custom tool takes free text.
    is_custom: bool = False

    def as_chat(self) -> JsonObject:
        """In the shape of OpenAI's chat completions, in which cases keep their calls."""
        kind, key = ("custom", "input") if self.is_custom else ("function", "arguments")
        return {"id": self.id, "type": kind, kind: {"name": self.name, key: self.arguments}}


class Message(Struct, frozen=True, omit_defaults=True, gc=False):
    # One of `ROLES`, or the original word for a speaker that is not known.
    role: str
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    # For a tool's result: the call that it answers, and the tool. A user's text that came in
    # one message with a result has that call's id too, and is no new request.
    call_id: str | None = None
    name: str | None = None
    reasoning: str = ""
    # The parts that no reader knows, each as it came.
    unread: tuple[str, ...] = ()
    # Why the model stopped, in the provider's word and in lower case.
    finish: str | None = None

    def as_chat(self) -> JsonObject:
        """In the shape of OpenAI's chat completions, in which cases keep their messages."""
        chat: JsonObject = {"role": self.role, "content": self.text}
        if self.calls:
            chat["tool_calls"] = [call.as_chat() for call in self.calls]
        if self.name:
            chat["name"] = self.name
        if self.call_id and self.role == "tool":
            chat["tool_call_id"] = self.call_id
        return chat
