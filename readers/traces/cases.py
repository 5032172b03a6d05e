"""Makes the cases of one closed trace."""

from bisect import bisect
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from ...schemas.cases import make_case
from ...schemas.errors import Unreadable
from ...schemas.jsontext import JsonObject, as_text
from ...schemas.messages import Message
from ...schemas.records import Case
from ...schemas.times import Timestamp
from .. import skips
from ..mapping import Unit, with_fields
from ..providers.requests import name_of
from ..turn import turn_of
from ..values import MISREAD
from .conversation import Conversation
from .layers import distinct_steps
from .requests import agent_of, turns_in
from .tree import Node, Tree, tree_of

# These describe one model call, and the rest the whole trace.
_OF_CALL = ("source.model", "source.response_id", "source.prompt_version")
# Of each text of a turn that is too large. Its JSON can take six bytes for a character.
_KEPT_CHARS = 512 * 1024


class TracedTurn(NamedTuple):
    first_span: str
    # The ids of all its model and tool spans.
    spans: set[str]
    case: Case


class _Draft(NamedTuple):
    steps: list[Node]
    # In our own shape, before it has the fields that the spans give.
    record: JsonObject
    fields: JsonObject


def turns_of(
    trace_id: str,
    steps: Iterable[bytes],
    unit: Unit,
    received_at: Timestamp,
    skipped: Counter[str],
    firsts: Collection[str] = (),
    is_too_old: bool = False,
) -> list[TracedTurn]:
    """`firsts` are the first spans of the turns that were published before a late span came."""
    try:
        tree = tree_of(steps)
        if is_too_old and any(node.step.kind in ("model", "tool") for node in tree.nodes):
            tree.excess = tree.excess or "The trace is past the limit of an hour."
        return _turns(trace_id, tree, unit, _groups(tree, unit, firsts, skipped), received_at)
    except MISREAD as error:
        # One trace must neither stop the others nor pass.
        why = f"The trace cannot be read ({type(error).__name__})."
        record = {"sample": {"output_text": "", "unread": [why]}}
        return [TracedTurn("", set(), make_case(record, trace_id[:200], received_at))]


def _turns(
    trace_id: str, tree: Tree, unit: Unit, groups: list[list[Node]], received_at: Timestamp
) -> list[TracedTurn]:
    if unit == "call":
        drafts = [draft for group in groups for draft in _calls(group[0])]
    else:
        turns_by = Counter(agent for group in groups for agent in {node.agent for node in group})
        drafts = [_turn(trace_id, group, turns_by) for group in groups]
    shared = _fields_of(tree.nodes)
    records = [with_fields(draft.record, shared | draft.fields) for draft in drafts]
    ids = [as_text(record["id"] or trace_id) for record in records]
    counts, numbers, turns = Counter(ids), Counter[str](), []
    for case_id, record, draft in zip(ids, records, drafts, strict=True):
        numbers[case_id] += 1
        record["id"] = f"{case_id}#{numbers[case_id]}" if counts[case_id] > 1 else case_id
        if tree.excess:
            record["sample"]["unread"] = [*record["sample"].get("unread", ()), tree.excess]
        spans = [node.step.id for node in draft.steps]
        turns.append(TracedTurn(spans[0], set(spans), _case(record, trace_id, received_at)))
    return turns


def _groups(
    tree: Tree, unit: Unit, firsts: Collection[str], skipped: Counter[str]
) -> list[list[Node]]:
    """The steps of each turn or call that has an output. The others are counted."""
    steps = distinct_steps(tree.nodes)
    if unit == "call":
        calls = (node for node in steps if node.step.kind == "model" or node.step.unread)
        groups = [[node] for node in sorted(calls, key=lambda node: node.number)]
    else:
        groups = list(filter(None, turns_in(steps, firsts)))
    graded = list(filter(_has_output, groups))
    _attach_lone_agents(tree.nodes, [node for group in graded for node in group])
    if tree.excess and not graded:
        # The output may be among the spans that were not read.
        return [tree.nodes[:1]]
    skipped.update(_why_skipped(group) for group in groups if not _has_output(group))
    if not groups:
        is_judges = any(node.step.skip == skips.JUDGE_CALL for node in tree.nodes)
        skipped[skips.JUDGE_CALL if is_judges else skips.NOT_CHAT] += 1
    return graded


def _attach_lone_agents(nodes: list[Node], steps: list[Node]) -> None:
    """What such an agent said is in no model's span, so it goes with the step before it."""
    agents = [node for node in nodes if node.step.kind == "agent" and node.step.replies]
    if not (agents and steps):
        return
    busy = _with_ancestors(steps)
    steps = sorted(steps, key=lambda node: node.start_ns)
    for agent in agents:
        if agent not in busy and not agent.is_inner:
            after = bisect(steps, agent.start_ns, key=lambda node: node.start_ns)
            steps[max(after - 1, 0)].lone_agents.append(agent.step)


def _has_output(group: list[Node]) -> bool:
    return any(node.step.replies or node.step.kind == "tool" for node in group) or (
        any(node.step.skip == skips.NO_TEXT for node in group) and bool(_agent_said(group))
    )


def _why_skipped(group: list[Node]) -> str:
    reasons = {node.step.skip for node in group}
    worst_first = (skips.NO_TEXT, skips.REDACTED, skips.FAILED_CALL)
    return next((reason for reason in worst_first if reason in reasons), skips.NOT_CHAT)


def _turn(trace_id: str, group: list[Node], turns_by: Counter[Node | None]) -> _Draft:
    """An agent that answers several requests gives neither the question nor the answer of one."""
    agent = agent_of(group)
    is_own = turns_by[agent] == 1
    question = agent.step.question if agent and is_own else None
    talk = Conversation(group, question, _agent_said(group, turns_by))
    item, sample = turn_of(talk.history, talk.output, list(talk.documents.values()))
    item.setdefault("context", [])
    if talk.question:
        item["question"] = talk.question
    if agent and not sample["output_text"] and all(n.step.kind != "model" for n in group):
        talk.unread.append("The trace has the agent's tool calls, but nothing that it said.")
    if talk.unread:
        sample["unread"] = [*sample.get("unread", ()), *talk.unread]
    return _draft(trace_id, item, sample, group, talk.history)


def _calls(node: Node) -> Iterator[_Draft]:
    step = node.step
    for choice in step.replies or [[Message("assistant", unread=(*step.unread,))]]:
        item, sample = turn_of(step.input, choice)
        yield _draft(_span_id(node), item, sample, [node], step.input)


def _agent_said(group: list[Node], turns_by: Counter[Node | None] | None = None) -> list[Message]:
    last = next((node for node in reversed(group) if not node.is_inner), group[-1])
    if last.agent is None or (turns_by and turns_by[last.agent] > 1):
        return []
    # A span may only wrap the agent, and leave the answer to the next.
    agents = [node.step for node in last.lineage() if node.agents and node.step.kind != "model"]
    outermost = [step for step in agents[::-1] if step.kind == "agent" or step.question is not None]
    return next((step.replies[0] for step in outermost[:2] if step.replies), [])


def _draft(
    case_id: str, item: JsonObject, sample: JsonObject, group: list[Node], history: list[Message]
) -> _Draft:
    offers = {id(node.step.tools): node.step.tools for node in group}
    if tools := {name_of(tool): tool for offer in offers.values() for tool in offer}:
        item["tools"] = list(tools.values())
    unread = sum(len(message.unread) for message in history)
    source = {"unread_input": unread} if unread else {}
    record = {"id": case_id, "item": item, "sample": sample, "source": source}
    return _Draft(group, record, _own_fields(group))


def _span_id(node: Node) -> str:
    return (node.step.is_log and node.step.parent) or node.step.id


def _with_ancestors(group: list[Node]) -> dict[Node, None]:
    above: dict[Node, None] = {}
    for start in group:
        for node in start.lineage():
            if node in above:
                break
            above[node] = None
    return above


def _own_fields(group: list[Node]) -> JsonObject:
    last = next((node for node in reversed(group) if node.step.replies), group[-1])
    of_call = {key: value for key, value in last.step.fields.items() if key in _OF_CALL}
    return _fields_of(list(_with_ancestors(group))) | of_call | {"source.span_id": _span_id(last)}


def _fields_of(nodes: list[Node]) -> JsonObject:
    """Where two spans give the same field, the one nearer the root is believed."""
    fields: JsonObject = {}
    for node in sorted(nodes, key=lambda node: node.depth)[::-1]:
        fields |= node.step.fields
    return dict(sorted(pair for pair in fields.items() if pair[0] not in _OF_CALL))


def _case(record: JsonObject, trace_id: str, received_at: Timestamp) -> Case:
    """A turn that is past a limit keeps what can still veto it: the names of its calls, and the
    start of all that it said."""
    try:
        return make_case(record, trace_id, received_at)
    except Unreadable as problem:
        why = f"Only a part of the turn is here: {problem}."
    whole, item = record["sample"], record["item"]
    steps = item["messages"][whole["first_step"] :] if "first_step" in whole else []
    said = [one["content"] for one in steps if one["role"] == "assistant"]
    calls = whole["output_tools"]
    sample = {
        "output_text": whole["output_text"][:_KEPT_CHARS],
        "output_tools": [{"name": call[call["type"]]["name"][:100]} for call in calls[:10_000]],
        "unread": [why, as_text([calls, said, whole.get("unread")])[:_KEPT_CHARS]],
    }
    with suppress(Unreadable):
        return make_case({**record, "item": {}, "sample": sample}, trace_id, received_at)
    return make_case({"sample": sample}, trace_id[:200], received_at)
