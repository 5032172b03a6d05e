"""Tells apart the requests that one trace answers. A sub-agent's prompt is not a request."""

from collections.abc import Collection

from ...schemas.messages import Message
from ..turn import request_end
from .steps import Step
from .tree import Node


def turns_in(steps: list[Node], firsts: Collection[str] = ()) -> list[list[Node]]:
    """The steps of each turn. No turn has two of `firsts`, the first spans of published turns."""
    turns: list[list[Node]] = []
    for group in _by_agent(steps):
        agent = agent_of(group)
        turns += [group] if agent and agent.step.question is not None else _by_request(group)
    return [part for turn in turns for part in _kept_apart(turn, firsts)]


def agent_of(group: list[Node]) -> Node | None:
    return next((node.agent for node in group if node.agent), None)


def _by_agent(steps: list[Node]) -> list[list[Node]]:
    """Outermost agents that were asked different things have different turns."""
    groups: list[list[Node]] = [[]]
    of_agent: dict[Node, list[Node]] = {}
    asked: str | None = None
    # The tool call that ends last of those that have begun, and its group.
    running: tuple[Step, list[Node]] | None = None
    for node in steps:
        agent, group = node.agent, groups[-1]
        if agent in of_agent:
            group = of_agent[agent]
        elif agent:
            question = agent.step.question or _request_of(node.step)
            if running and running[0].start_ns <= agent.start_ns < running[0].end_ns:
                # Some tracers put a sub-agent beside the tool that runs it, not under it.
                group = running[1]
            elif asked and question and question != asked and not _goes_on(group, node, question):
                groups.append(group := [])
            asked = question if not group or asked is None else asked
            of_agent[agent] = group
        group.append(node)
        if node.step.kind == "tool" and (not running or node.step.end_ns > running[0].end_ns):
            running = node.step, group
    return groups


def _goes_on(group: list[Node], node: Node, question: str) -> bool:
    """Whether an agent takes over from one that has ended: by a handoff, or with its answer."""
    last = next((one for one in reversed(group) if one.step.replies), None)
    if last is None or (last.agent and last.agent.step.end_ns > node.start_ns):
        return False
    reply = last.step.replies[-1][-1]
    if reply.calls:
        return node.agent is not None and node.agent.step.question is None
    return bool(reply.text.strip()) and reply.text.strip() in question


def _by_request(group: list[Node]) -> list[list[Node]]:
    """With no agent's span to say so, a request is a new user message after a whole answer."""
    turns: list[list[Node]] = [[]]
    first = last = None
    # What has come since the last model call.
    between: list[Node] = []
    for node in group:
        if node.step.kind != "model" or node.is_inner:
            between.append(node)
            continue
        has_acted = any(one.step.kind == "tool" for one in between)
        if first and last and not has_acted and _is_new_request(first, last, node):
            turns.append([])
            first = None
        turns[-1] += (*between, node)
        first, last, between = first or node, node, []
    turns[-1] += between
    return turns


def _is_new_request(first: Node, last: Node, node: Node) -> bool:
    before, request = _request_of(last.step), _request_of(node.step)
    if not (last.step.replies and request) or node.agents > first.agents:
        return False
    answer, messages = last.step.replies[-1][-1], node.step.input
    if answer.calls or last.step.end_ns > node.step.start_ns or messages[-1].role != "user":
        return False
    if request.startswith("Observation"):
        return False
    if len(messages) > 1 and messages[-2].role == "assistant":
        return messages[-2].text.strip() == answer.text.strip()
    # A prompt that grows, or that quotes the last reply, is the next step of the same work.
    is_fresh = bool(before) and before not in request and answer.text.strip() not in request
    return is_fresh and all(_system_of(messages) == _system_of(n.step.input) for n in (first, last))


def _request_of(step: Step) -> str | None:
    end = request_end(step.input)
    return step.input[end - 1].text if end else None


def _system_of(messages: list[Message]) -> list[str]:
    return [one.text for one in messages if one.role in ("system", "developer")]


def _kept_apart(turn: list[Node], firsts: Collection[str]) -> list[list[Node]]:
    """One case replaces one other, so a late span never joins two published turns."""
    parts: list[list[Node]] = [[]]
    has_first = False
    for node in turn:
        if node.step.id in firsts:
            if has_first:
                parts.append([])
            has_first = True
        parts[-1].append(node)
    return parts
