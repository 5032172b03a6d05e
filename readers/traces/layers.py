"""Finds each call once, though several layers of instrumentation may have recorded it."""

import re
from collections import defaultdict, deque

from msgspec.structs import replace

from ...schemas.jsontext import Json, as_text
from ...schemas.messages import Message, ToolCall
from .. import skips
from ..providers.messages import new_calls, same_call
from ..values import decoded
from .steps import Step
from .tree import Node

# Some tracers keep their times in milliseconds.
_SLACK_NS = 2_000_000
# A twin begins at nearly the same moment, so it is looked for among so many calls before.
_NEIGHBOURS = 16


def distinct_steps(nodes: list[Node]) -> list[Node]:
    """The model calls, tool calls and retrievals, in order."""
    inner: dict[Node, list[Node]] = defaultdict(list)
    models = [node for node in nodes if node.step.kind == "model"]
    for node in sorted(models, key=lambda node: -node.depth):
        wrapped = inner.pop(node, [])
        own = [node] if _adds_to(node, wrapped) else []
        outer = node.within if node.within and node.within.step.kind == "model" else None
        inner[outer or node] += (*wrapped, *own)
    kept = {node for some in inner.values() for node in some}
    steps: list[Node] = []
    recent: deque[Node] = deque(maxlen=_NEIGHBOURS)
    for node in sorted(nodes, key=lambda node: node.start_ns):
        step = node.step
        if step.kind == "retrieval":
            steps.append(node)
        elif node in kept or (step.kind == "tool" and not _is_inner_layer(node)):
            if twin := next((one for one in recent if _are_twins(one.step, step)), None):
                _complete(twin.step, step)
            else:
                steps.append(node)
                recent.append(node)
    return [node for node in steps if node.step.skip != skips.JUDGE_CALL]


def _adds_to(outer: Node, inner: list[Node]) -> bool:
    """Whether a span around model calls says anything that they do not. Only that is left of it."""
    step = outer.step
    if not inner:
        return True
    if len(inner) == 1 and not inner[0].step.replies:
        _complete(inner[0].step, step)
        return False
    for node in inner[:_NEIGHBOURS]:
        _complete(node.step, replace(step, replies=[]))
    known = [message for node in inner for message in _said(node.step)]
    calls = [call for message in known for call in message.calls]
    texts = {"", "".join(one.text for one in known).strip(), *(one.text.strip() for one in known)}
    left = []
    for message in _said(step):
        own = new_calls(message.calls, calls)
        text = message.text.strip().removeprefix("assistant:").strip()
        if own or text not in texts:
            left.append(Message("assistant", "" if text in texts else message.text, tuple(own)))
    step.replies, outer.start_ns = [left], max(outer.start_ns, step.end_ns)
    return bool(left)


def _is_inner_layer(tool: Node) -> bool:
    outer, step = tool.within and tool.within.step, tool.step
    if not (outer and outer.call and step.call and outer.call.name == step.call.name):
        return False
    if not _may_be_same(outer.call, step.call):
        return False
    _complete(outer, step)
    return True


def _are_twins(one: Step, other: Step) -> bool:
    """Two tracers that know nothing of each other record a call side by side."""
    if one.kind != other.kind or one.unread or other.unread:
        return False
    if one.call and other.call:
        if one.call.name != other.call.name or not _may_be_same(one.call, other.call):
            return False
        ids = {one.call.id, other.call.id} - {None}
        is_named = len(ids) == 1 and one.call.id == other.call.id
        # Parallel calls of one tool have the same parent.
        return _coincide(one, other) and (is_named or (len(ids) < 2 and one.parent != other.parent))
    ids = [step.fields.get("source.response_id") for step in (one, other)]
    if all(ids) and ids[0] != ids[1]:
        return False
    if not one.replies or not other.replies:
        is_failure = skips.FAILED_CALL in (one.skip, other.skip)
        return not is_failure and (all(ids) or _coincide(one, other) and _ask_alike(one, other))
    if _gist(one) != _gist(other):
        return False
    first, second = ({c.id for said in _said(s) for c in said.calls} - {None} for s in (one, other))
    if first and second and first != second:
        return False
    # A tracer's span for a stream may end before the stream is read.
    is_named = any(ids) or bool(first and second)
    is_same_input = len(one.input) == len(other.input) and _ask_alike(one, other)
    return _coincide(one, other) or (is_named and is_same_input)


def _coincide(one: Step, other: Step) -> bool:
    """Whether one runs within the other, for most of its time."""
    if not (one.end_ns and other.end_ns):
        return False
    short, long = sorted((one, other), key=lambda step: step.end_ns - step.start_ns)
    overlap = min(one.end_ns, other.end_ns) - max(one.start_ns, other.start_ns)
    is_within = (
        long.start_ns - _SLACK_NS <= short.start_ns and short.end_ns <= long.end_ns + _SLACK_NS
    )
    return is_within and overlap > 0


def _ask_alike(one: Step, other: Step) -> bool:
    return not one.input or not other.input or one.input[-1].text == other.input[-1].text


def _said(step: Step) -> list[Message]:
    return [one for choice in step.replies for one in choice if one.role == "assistant"]


def _gist(step: Step) -> tuple[str, list[tuple[str, bytes]]]:
    said = _said(step)
    text = "".join(one.text for one in said).strip()
    return text, [same_call(call) for one in said for call in one.calls]


def _complete(step: Step, other: Step) -> None:
    """Give a step what another record of the same call has and it lacks."""
    step.input, step.tools = step.input or other.input, step.tools or other.tools
    step.result, step.fields = step.result or other.result, other.fields | step.fields
    if other.replies and not step.replies:
        step.replies, step.skip = other.replies, None
    if other.skip == skips.JUDGE_CALL:
        step.replies, step.skip = [], other.skip
    if step.call and other.call and not step.call.arguments:
        step.call = replace(step.call, arguments=other.call.arguments)


def asked_calls(steps: list[Node]) -> dict[Node, ToolCall]:
    """For each tool span, the model's call that it carries out, where the trace has one."""
    calls = [call for node in steps for one in _said(node.step) for call in one.calls]
    spans = [(node, node.step.call) for node in steps if node.step.call]
    asked: dict[Node, ToolCall] = {}
    taken: set[int] = set()
    for key in (lambda call: call.id and (call.id, call.name), same_call, _plain_name):
        waiting: dict[object, deque[int]] = defaultdict(deque)
        for number, call in enumerate(calls):
            if number not in taken and (own := key(call)):
                waiting[own].append(number)
        for node, call in spans:
            numbers = waiting.get(key(call)) if node not in asked else None
            if numbers and _may_be_same(calls[numbers[0]], call):
                taken.add(numbers[0])
                asked[node] = calls[numbers.popleft()]
    return asked


def _plain_name(call: ToolCall) -> str:
    """CrewAI's span has the tool's title, where the model was given `title_in_snake_case`."""
    return re.sub(r"\W+", "_", call.name.strip().lower())


def _may_be_same(one: ToolCall, other: ToolCall) -> bool:
    return bool(one.id and one.id == other.id) or arguments_agree(one, other)


def arguments_agree(one: ToolCall, other: ToolCall) -> bool:
    """A framework may wrap a call's arguments or add defaults, but it changes no value."""
    if one.arguments == other.arguments:
        return True
    first, second = (_unwrapped(decoded(call.arguments)) for call in (one, other))
    return not (isinstance(first, dict) and isinstance(second, dict)) or _agree(first, second)


def _unwrapped(arguments: Json) -> Json:
    return arguments.get("kwargs", arguments) if isinstance(arguments, dict) else arguments


def _agree(one: Json, other: Json) -> bool:
    """A framework may parse "25" or 25 into 25.0, and fill in what is nested or null."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(_agree(one[key], other[key]) for key in one.keys() & other.keys())
    if any(value is None or isinstance(value, dict | list) for value in (one, other)):
        return True
    return as_text(one).removesuffix(".0") == as_text(other).removesuffix(".0")
