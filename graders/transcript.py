"""The conversation and the output in order, for judges, `explain` and the console."""

import re
from collections import defaultdict, deque
from typing import NamedTuple

from ..schemas.messages import Message, ToolCall
from .errors import GradingError
from .view import Turn


class Line(NamedTuple):
    speaker: str
    text: str
    # Each with its index among the output's calls. One that is only history has none.
    calls: list[tuple[int | None, ToolCall]]
    # Its index in `item.messages`, if it is a step of the output.
    step: int | None = None


def lines_of(turn: Turn) -> list[Line]:
    """The last is the final answer. A call that a case lists twice is shown where it was made."""
    unplaced: dict[ToolCall, deque[int]] = defaultdict(deque)
    for index, call in enumerate(turn.tool_calls):
        unplaced[call].append(index)

    def line(step: int | None, message: Message) -> Line:
        may_be_output = step is not None or "first_step" not in turn.sample
        calls = [
            (unplaced[call].popleft() if is_own and unplaced[call] else None, call)
            for call in message.calls
            for is_own in [may_be_output and (step is not None or bool(call.id))]
        ]
        return Line(_speaker(message), message.text, calls, step)

    lines = [*(line(None, one) for one in turn.history), *(line(*step) for step in turn.steps)]
    left = sorted(index for indexes in unplaced.values() for index in indexes)
    calls: list[tuple[int | None, ToolCall]] = [(index, turn.tool_calls[index]) for index in left]
    answer = Line("assistant", turn.sample.get("output_text", ""), calls)
    return [*(one for one in lines if one.text or one.calls), answer]


def transcript(turn: Turn) -> str:
    if not turn.entries and turn.item.get("messages") not in ([], "[]"):
        raise GradingError("bad_value", "The case's item.messages is not a list of messages.")
    *earlier, answer = lines_of(turn)
    return "\n\n".join(map(_text, [*earlier, answer._replace(speaker="assistant (the output)")]))


def _speaker(message: Message) -> str:
    is_named = message.role == "tool" and message.name
    return re.sub(r"\s+", " ", f"tool ({message.name})" if is_named else message.role or "unknown")


def _text(line: Line) -> str:
    said = [line.text, *(f"calls {call.name}({call.arguments})" for _, call in line.calls)]
    # Only a speaker starts at the margin, so no message can pose as another.
    return "\n".join(
        [f"{line.speaker}:", *(f"  {row}" for one in said for row in one.splitlines())]
    )
