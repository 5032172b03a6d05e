"""What a grader may see of a case. People's labels and the model's name are not in it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from ..readers.providers.messages import calls_of, messages_of, without_repeats
from ..readers.providers.openai_chat import exact_message
from ..readers.turn import unread_in
from ..readers.values import decoded
from ..schemas import jsontext
from ..schemas.jsontext import Json, JsonObject, as_text
from ..schemas.messages import ROLES, Message, ToolCall
from ..schemas.records import Case, Flaw
from .lazy import lazy
from .masking import CaseMasker, Masker

WITHHELD = "(details withheld: the case holds text that is masked)"


class NotJson(NamedTuple):
    """Stands for the parsed form of text that does not parse."""

    problem: str


def parse_json(text: str) -> Json:
    """The JSON value of `text`, or `NotJson`. It tidies nothing that production would not."""
    try:
        return jsontext.loads(text.encode(), strict=True)
    except ValueError as error:
        return NotJson(str(error))


class Turn:
    """The messages and calls of a case, in whichever dialect its record has them."""

    def __init__(self, item: JsonObject, sample: JsonObject) -> None:
        self.item, self.sample = item, sample

    @lazy
    def entries(self) -> list[Json]:
        listed = decoded(self.item.get("messages"))
        return listed if isinstance(listed, list) else []

    @lazy
    def first_step(self) -> int:
        """A value that is no index hides nothing: every message is then output."""
        given = self.sample.get("first_step")
        if given is None:
            return len(self.entries)
        return given if type(given) is int and 0 <= given <= len(self.entries) else 0

    @lazy
    def history(self) -> list[Message]:
        return messages_of(self.entries[: self.first_step], "user")

    @lazy
    def steps(self) -> list[tuple[int, Message]]:
        """The messages from `first_step` on, each with its index in `item.messages`."""
        if "first_step" not in self.sample:
            return []
        steps: list[tuple[int, Message]] = []
        for index, entry in enumerate(self.entries[self.first_step :], self.first_step):
            if exact := exact_message(entry):
                steps.append((index, exact))
            else:
                steps += ((index, one) for one in messages_of([entry], ""))
        return steps

    @lazy
    def tool_calls(self) -> list[ToolCall]:
        """Those of `sample.output_tools`, and any call of a step that is missing there."""
        listed = calls_of(self.sample.get("output_tools"))
        made = [call for _, message in self.steps for call in message.calls]
        if made == listed[: len(made)] or not without_repeats(made, listed):
            return listed
        return made + without_repeats(listed, made)

    @lazy
    def earlier_calls(self) -> list[ToolCall]:
        """The history's calls. An agent's log may list the output's own there too."""
        calls = [call for message in self.history for call in message.calls]
        if "first_step" in self.sample:
            return calls
        own: Counter[tuple[str | None, str]] = Counter(
            (call.id, call.name) for call in self.tool_calls if call.id
        )
        anonymous = [call for call in self.tool_calls if not call.id]
        earlier = []
        for call in reversed(calls):
            own[call.id, call.name] -= 1
            if own[call.id, call.name] < 0:
                earlier.append(call)
        return without_repeats(earlier, anonymous)

    def earlier_texts(self) -> Iterator[tuple[str, str]]:
        """What the assistant said before its final answer, each with its place in the case."""
        for index, message in self.steps:
            if message.role == "assistant" and message.text:
                yield f"item.messages[{index}]", message.text

    def unread(self) -> Iterator[tuple[str, str]]:
        """The parts of the output that no reader knows, as they came."""
        listed = self.sample.get("unread") or []
        for index, part in enumerate(listed if isinstance(listed, list) else [listed]):
            yield f"sample.unread[{index}]", as_text(part)
        for index, message in self.steps:
            if message.unread or message.role not in ROLES:
                yield from ((f"item.messages[{index}]", part) for part in unread_in(message))


class View(Turn):
    """Made once for a case and shared by its graders, so that text is parsed only once."""

    def __init__(self, case: Case, masker: Masker) -> None:
        self.item = case.item
        self.sample = sample = case.sample
        self.slices = case.slices
        self.text: str = sample["output_text"]
        self._case = case
        self.shared_masker = masker
        # Most cases are one text, and need none of the work on steps and calls.
        self.is_plain = len(sample) == 2 and not sample["output_tools"]
        self.has_decimal_commas = "separator" in case.source and case.source["separator"] == ";"
        if "first_step" in sample and len(self.tool_calls) > len(sample["output_tools"]):
            self.sample = {**sample, "output_tools": [call.as_chat() for call in self.tool_calls]}

    @lazy
    def masker(self) -> CaseMasker:
        return self.shared_masker.for_case(self._case)

    @lazy
    def output_json(self) -> Json:
        """The parsed text, or `NotJson`."""
        return parse_json(self.text)

    @lazy
    def arguments(self) -> list[Json]:
        """Of each of `tool_calls`, parsed or `NotJson`."""
        return [parse_json(call.arguments or "{}") for call in self.tool_calls]

    @property
    def assistant_text(self) -> str:
        """Every assistant message of the output, in order."""
        return "\n\n".join(filter(None, [*(text for _, text in self.earlier_texts()), self.text]))

    def beside_answer(self) -> Iterator[tuple[JsonObject, str]]:
        """All that the assistant said or passed to a tool, but for its final answer."""
        if self.is_plain:
            return
        for where, text in (*self.earlier_texts(), *self.unread()):
            yield {"where": where}, text
        for index, call in enumerate(self.tool_calls):
            where = f"sample.output_tools[{index}].arguments"
            yield {"where": where, "tool": call.name}, call.arguments

    @lazy
    def has_masked_text(self) -> bool:
        content = [self.item, self.sample]
        written = jsontext.as_text(content)
        return self.masker.value(content) != content or self.masker.text(written) != written

    @property
    def flaws(self) -> list[Flaw]:
        if self.is_plain:
            return []
        is_unread = any(self.unread()) or not all(call.name for call in self.tool_calls)
        flaws: list[Flaw] = ["unread_content"] if is_unread else []
        return [*flaws, "cut_off"] if self.sample.get("cut_off") else flaws

    @property
    def is_empty(self) -> bool:
        return not self.sample["output_tools"] and (not self.text or self.text.isspace())
