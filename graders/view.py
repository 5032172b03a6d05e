"""What a grader may see of a case. People's labels and the model's name are not in it."""

from functools import cached_property
from typing import NamedTuple

from ..schemas import jsontext
from ..schemas.jsontext import Json
from ..schemas.records import Case, Flaw
from .masking import Masker

WITHHELD = "(details withheld: the case holds text that is masked)"
_NOT_YET = object()


class NotJson(NamedTuple):
    """Stands for the parsed form of text that does not parse."""

    problem: str


class ToolCall(NamedTuple):
    name: str
    # The arguments as the model wrote them, and parsed (or `NotJson`).
    arguments_text: str
    arguments: Json


def parse_json(text: str) -> Json:
    """The JSON value of `text`, or `NotJson`. It tidies nothing that production would not."""
    try:
        return jsontext.loads(text.encode(), strict=True)
    except ValueError as error:
        return NotJson(str(error))


class View:
    """Made once for a case and shared by its graders, so that text is parsed only once."""

    def __init__(self, case: Case, masker: Masker) -> None:
        self.item = case.item
        self.sample = case.sample
        self.slices = case.slices
        self.text: str = case.sample["output_text"]
        self.masker = masker
        self._parsed: Json = _NOT_YET

    @property
    def output_json(self) -> Json:
        """The parsed text, or `NotJson`. Not a `cached_property`, which takes a lock in 3.11."""
        if self._parsed is _NOT_YET:
            self._parsed = parse_json(self.text)
        return self._parsed

    @cached_property
    def tool_calls(self) -> list[ToolCall]:
        return [read_tool_call(call) for call in self.sample["output_tools"]]

    @cached_property
    def has_masked_text(self) -> bool:
        """If so, a message from other code must be withheld: it could quote part of a secret."""
        content = [self.item, self.sample]
        written = jsontext.as_text(content)
        return self.masker.value(content) != content or self.masker.text(written) != written

    @property
    def flaws(self) -> list[Flaw]:
        flaws: list[Flaw] = ["unread_content"] if self.sample.get("unread") else []
        return [*flaws, "cut_off"] if self.sample.get("cut_off") else flaws

    @property
    def is_empty(self) -> bool:
        return not self.sample["output_tools"] and (not self.text or self.text.isspace())


def read_tool_call(call: Json) -> ToolCall:
    """Read a call in the chat shape, a custom tool's, or a bare `{"name", "arguments"}`."""
    inner = call.get("function") or call.get("custom") or call if isinstance(call, dict) else None
    if not isinstance(inner, dict):
        return ToolCall("", jsontext.as_text(call), NotJson("the call is not an object"))
    name = jsontext.as_text(inner.get("name") or "")
    arguments = inner.get("arguments", inner.get("input"))
    if arguments is None or arguments == "":
        return ToolCall(name, "", {})
    if isinstance(arguments, str):
        return ToolCall(name, arguments, parse_json(arguments))
    return ToolCall(name, jsontext.as_text(arguments), arguments)
