"""Writes the steps of one turn out as a conversation, in which each message stands once.

Every model call repeats the conversation so far, so only what is new in its input is taken.
"""

from collections import Counter, defaultdict, deque
from itertools import chain

from msgspec.structs import replace

from ...schemas.jsontext import Json, as_text
from ...schemas.messages import Message, ToolCall
from .. import skips
from ..providers.messages import without_repeats
from ..turn import CALLED, CUT_OFF, request_end, with_final_answer
from .layers import arguments_agree, asked_calls
from .steps import Step
from .tree import Node

_NO_REPLY = "A model call of this turn was traced without its reply."


class Conversation:
    def __init__(self, steps: list[Node], question: str | None, agent_said: list[Message]) -> None:
        """`agent_said` is what the outermost agent's span gives as its output."""
        self.history: list[Message] = []
        self.output: list[Message] = []
        self.unread: list[str] = []
        self.question = question
        # By their text, so that each stands once.
        self.documents: dict[str, Json] = {}
        self._request: Message | None = None
        self._shown: Counter[Message] = Counter()
        # What the output holds so far: texts, call ids, and how often each tool was called.
        self._texts: set[str] = set()
        self._call_ids: set[str | None] = set()
        self._by_model: Counter[str] = Counter()
        self._by_span: Counter[str] = Counter()
        self._replies = 0
        self._last_reply: int | None = None
        # Model calls whose reply has not been found anywhere yet.
        self._silent = 0
        self._has_failed = False
        # The places in `output` of results that no model call has been shown yet.
        self._results: dict[tuple[str, str], deque[int]] = defaultdict(deque)
        self._echoed: set[int] = set()
        asked = asked_calls(steps)
        for node in steps:
            self._add(node.step, asked.get(node))
        if lone_agents := [agent for node in steps for agent in node.lone_agents]:
            self._add_lone_agents(lone_agents)
        self._finish(agent_said, ends_silent=_ends_silent(steps))

    def _add(self, step: Step, asked: ToolCall | None) -> None:
        self.unread += step.unread
        self.documents |= {as_text(document): document for document in step.documents}
        if step.call:
            self._add_tool_span(step, step.call, asked)
        elif step.kind == "model":
            self._add_input(step.input)
            self._has_failed = step.skip == skips.FAILED_CALL
            self._silent += step.skip in (skips.NO_TEXT, skips.REDACTED)
            for message in chain.from_iterable(step.replies):
                self._add_reply(message)

    def _add_reply(self, message: Message) -> None:
        if message.role == "assistant":
            self._replies += 1
            self._last_reply = len(self.output)
            self._texts.add(message.text.strip())
            self._call_ids.update(call.id for call in message.calls)
            self._by_model.update(call.name for call in message.calls)
        else:
            self._shown[message] += 1
        self.output.append(message)

    def _add_tool_span(self, step: Step, call: ToolCall, asked: ToolCall | None) -> None:
        if asked is None:
            self._by_span[call.name] += 1
            self.output.append(Message("assistant", calls=(call,)))
        elif not arguments_agree(asked, call):
            self.unread.append(f"{call.name} ran with other arguments: {call.arguments}")
        call_id = (asked and asked.id) or call.id
        keys = (("id", call_id), ("text", step.result), ("name", call.name))
        for kind, key in (*keys, ("any", True), ("no id", not call_id)):
            if key:
                self._results[kind, str(key)].append(len(self.output))
        self.output.append(Message("tool", step.result, call_id=call_id, name=(asked or call).name))

    def _add_input(self, messages: list[Message]) -> None:
        if not messages:
            return
        is_first = self._request is None and request_end(messages) > 0
        start, is_same_thread = self._start_in(messages)
        if is_first:
            self._request = messages[start - 1]
            self.question = self.question or self._request.text
        counts: Counter[Message] = Counter()
        calls: Counter[str] = Counter()
        earlier, replies = [], 0
        for number, message in enumerate(messages):
            counts[message] += 1
            is_new = counts[message] > self._shown[message]
            self._shown[message] += is_new
            is_step = number >= start
            if is_step and message.role == "assistant":
                replies += 1
                self._recover(message, calls, replies, is_new)
            elif not is_new:
                continue
            elif is_step and message.role == "tool":
                self._add_result(message)
            elif not is_step and (is_first or is_same_thread):
                earlier.append(message)
            elif message.role in ("system", "developer", "user"):
                self.output.append(message)
        # The request stays last in the history.
        at = len(self.history) if is_first else max(len(self.history) - 1, 0)
        self.history[at:at] = earlier

    def _start_in(self, messages: list[Message]) -> tuple[int, bool]:
        """Where the answer to this call's request begins, and whether that is the turn's own."""
        users = [
            (n + 1, one.text)
            for n, one in enumerate(messages)
            if one.role == "user" and not one.call_id
        ]
        own = (self.question, self._request and self._request.text)
        ends = [end for end, text in users if text in own]
        ends = ends or [end for end, text in users[-1:] if self.question and self.question in text]
        return (ends[-1], True) if ends else (request_end(messages), False)

    def _recover(self, message: Message, calls: Counter[str], replies: int, is_new: bool) -> None:
        """An earlier reply in a call's input is output too, if no span of its own has it."""
        unasked, unknown = False, []
        for call in message.calls:
            calls[call.name] += 1
            if is_new and not (call.id and call.id in self._call_ids):
                unasked |= calls[call.name] > self._by_model[call.name]
                if calls[call.name] > self._by_model[call.name] + self._by_span[call.name]:
                    unknown.append(call)
        if not is_new:
            return
        # Frameworks reword a reply when they pass it back, and may add the tool's result to it.
        may_be_reworded = replies <= self._replies and not self._silent
        text = "" if may_be_reworded or message.text.strip() in self._texts else message.text
        if self._silent and (text or unasked):
            self._silent -= 1
        if text or unknown:
            last_reply = self._last_reply
            self._add_reply(Message("assistant", text, tuple(unknown)))
            self._last_reply = last_reply

    def _add_result(self, message: Message) -> None:
        """What the model was shown of a result replaces what the tool's span has."""
        keys = (("id", message.call_id), ("text", message.text), ("name", message.name))
        for kind, key in (*keys, ("no id" if message.call_id else "any", True)):
            places = self._results.get((kind, str(key)), ())
            while places and places[0] in self._echoed:
                places.popleft()
            if places:
                self._echoed.add(place := places[0])
                if kind in ("id", "name") or not self.output[place].text:
                    self.output[place] = replace(self.output[place], text=message.text)
                return
        self.output.append(message)

    def _add_lone_agents(self, agents: list[Step]) -> None:
        """Some tracers put an agent's model calls beside it, and then its words are known."""
        said = [message for step in agents for message in step.replies[0]]
        made = (call for one in self.output for call in one.calls)
        if calls := without_repeats((call for one in said for call in one.calls), made):
            self.output.append(Message("assistant", calls=tuple(calls)))
        for message in said:
            if (text := message.text.strip()) and text not in self._texts:
                self._texts.add(text)
                self.output.append(Message("assistant", message.text))

    def _finish(self, agent_said: list[Message], ends_silent: bool) -> None:
        """Put the final answer last."""
        last = Message("assistant") if self._last_reply is None else self.output[self._last_reply]
        self._add_agents_own(agent_said)
        answer = agent_said[-1].text if agent_said and not agent_said[-1].calls else ""
        if answer:
            self._silent -= ends_silent and self._silent > 0
        elif len(with_answer := with_final_answer([last])) > 1:
            answer = with_answer[-1].text
        elif not last.calls:
            answer = last.text
        # A reply that stopped for a call is whole if a tool's span has that call.
        lacks_call = last.finish in CALLED and not last.calls and not self._by_span
        finish = last.finish if last.finish in CUT_OFF or lacks_call else None
        if self._has_failed and not (agent_said and answer):
            finish = "error"
        if answer or finish:
            self.output.append(replace(self._taken_out(answer), finish=finish))
        if self._silent:
            self.unread.append(_NO_REPLY)
        if not self.history and self.question:
            self.history = [Message("user", self.question)]

    def _add_agents_own(self, said: list[Message]) -> None:
        """An agent's span may list calls and replies that have no span of their own."""
        made = [call for one in self.output for call in one.calls]
        counts, names = Counter(call.name for call in made), Counter[str]()
        for number, message in enumerate(said, 1):
            names.update(call.name for call in message.calls)
            more = [call for call in message.calls if names[call.name] > counts[call.name]]
            calls = without_repeats(more, made) if more else []
            is_known = message.text.strip() in self._texts or (number == len(said) and not calls)
            if calls or not is_known:
                text = "" if is_known else message.text
                self.output.append(Message("assistant", text, tuple(calls)))

    def _taken_out(self, answer: str) -> Message:
        """The reply that gave this answer, out of its place; or else a new message."""
        for number in reversed(range(len(self.output))):
            one = self.output[number]
            if one.role == "assistant" and not one.calls and one.text.strip() == answer.strip():
                return self.output.pop(number)
        return Message("assistant", answer)


def _ends_silent(steps: list[Node]) -> bool:
    last = next((node.step for node in reversed(steps) if node.step.kind == "model"), None)
    return last is not None and not last.replies
