"""The steps of one trace, each once, in the order in which they began."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ...schemas.messages import Message
from .. import skips
from ..providers.requests import name_of
from .steps import Step, decode

SPANS_MAX = 20_000
# Of what is different in a trace: a message that many calls repeat counts once.
BYTES_MAX = 32 * 1024 * 1024


@dataclass(slots=True, eq=False)
class Node:
    step: Step
    # Its place in the log, which orders steps that have no times.
    number: int
    parent: "Node | None" = None
    depth: int = 0
    # No earlier than its parent's, since the clocks of two services differ.
    start_ns: int = 0
    # The nearest model or tool call that it runs within.
    within: "Node | None" = None
    # Whether it runs inside a tool or a retriever, as a sub-agent does.
    is_inner: bool = False
    # The outermost agent that it runs under, and how many agents deep it is.
    agent: "Node | None" = None
    agents: int = 0
    # Agents that ran next, and said something with no call traced under them.
    lone_agents: list[Step] = field(default_factory=list)

    def lineage(self) -> Iterator["Node"]:
        """Itself and its ancestors, upwards."""
        node = self
        while node:
            yield node
            node = node.parent


@dataclass
class Tree:
    nodes: list[Node] = field(default_factory=list)
    # The limit that the trace is past, if any. Its later spans are then not here.
    excess: str | None = None


def tree_of(spans: Iterable[bytes]) -> Tree:
    tree, held = Tree(), _Interner()
    copies: dict[str, list[Step]] = defaultdict(list)
    for data in spans:
        step = decode(data)
        size_bytes = held.share(step, len(data))
        if any(step == known for known in copies[step.id][:10]):
            continue
        copies[step.id].append(step)
        held.size_bytes += size_bytes
        tree.nodes.append(Node(step, len(tree.nodes)))
        if len(tree.nodes) > SPANS_MAX or held.size_bytes > BYTES_MAX:
            limit = f"{SPANS_MAX:,} spans" if len(tree.nodes) > SPANS_MAX else "32 MiB"
            tree.excess = f"The trace is past the limit of {limit}."
            break
    tree.nodes = [node for node in tree.nodes if not _is_outdated(node.step, copies[node.step.id])]
    _link(tree.nodes)
    tree.nodes.sort(key=_order)
    _join_logged_prompts(tree.nodes)
    return tree


class _Interner:
    """Keeps one copy of each message and tool definition, however many calls repeat it."""

    def __init__(self) -> None:
        self._messages: dict[Message, Message] = {}
        self._tools: dict[tuple[str, ...], list] = {}
        self.size_bytes = 0

    def share(self, step: Step, size_bytes: int) -> int:
        """Returns about how many bytes the step adds."""
        if not step.input and not step.tools:
            return size_bytes
        size_bytes = sum(_size_of(one) for choice in step.replies for one in choice)
        for number, message in enumerate(step.input):
            step.input[number] = known = self._messages.setdefault(message, message)
            size_bytes += _size_of(message) if known is message else 1
        step.tools = self._tools.setdefault(tuple(map(name_of, step.tools)), step.tools)
        return size_bytes


def _size_of(message: Message) -> int:
    arguments = (call.arguments for call in message.calls)
    return sum(map(len, (message.text, message.reasoning, *message.unread, *arguments)))


def _is_outdated(step: Step, copies: list[Step]) -> bool:
    """Some tracers send a span when it begins, and again when it ends."""
    if len(copies) == 1 or step.replies or step.unread or step.documents:
        return False
    if step.call:
        return not step.result and any(one.call == step.call and one.result for one in copies[:10])
    return any(one.replies and one.kind == step.kind for one in copies[:10])


def _link(nodes: list[Node]) -> None:
    by_id = {node.step.id: node for node in reversed(nodes)}
    children: dict[Node | None, list[Node]] = defaultdict(list)
    for node in nodes:
        children[by_id.get(node.step.parent)].append(node)
    placed: set[Node] = set()
    # Spans whose parents form a circle are reached last, and one of them becomes a root.
    for top in (*children[None], *nodes):
        waiting: list[tuple[Node, Node | None]] = [(top, None)]
        while waiting:
            node, parent = waiting.pop()
            if node not in placed:
                placed.add(node)
                _place(node, parent)
                waiting += ((child, node) for child in children.get(node, ()))


def _place(node: Node, parent: Node | None) -> None:
    step = node.step
    node.start_ns = step.start_ns
    if parent:
        above = parent.step.kind
        node.parent, node.depth = parent, parent.depth + 1
        node.start_ns = max(step.start_ns, parent.start_ns)
        node.within = parent if above in ("model", "tool") else parent.within
        node.is_inner = parent.is_inner or above in ("tool", "retrieval")
        node.agent, node.agents = parent.agent, parent.agents
    if step.kind == "agent" or step.question is not None:
        node.agent, node.agents = node.agent or node, node.agents + 1


def _order(node: Node) -> tuple[int, int, str, int]:
    """Where spans have times, the order in which they arrived makes no difference."""
    step = node.step
    is_timed = bool(step.start_ns) and not step.is_log
    return node.start_ns, step.end_ns, step.id if is_timed else "", node.number


def _join_logged_prompts(nodes: list[Node]) -> None:
    """Older instrumentation logs each message apart, and then each choice."""
    prompts: dict[str, list[Message]] = defaultdict(list)
    answered: set[str] = set()
    judged: set[str] = set()
    for step in (node.step for node in nodes if node.step.is_log):
        if step.kind == "prompt":
            if step.parent in answered:
                answered.remove(step.parent)
                prompts[step.parent] = []
            if step.skip and not prompts[step.parent]:
                judged.add(step.parent)
            prompts[step.parent] += step.input
        elif step.kind == "model" and not step.input:
            step.input = prompts[step.parent]
            answered.add(step.parent)
            if step.parent in judged:
                step.replies, step.skip = [], skips.JUDGE_CALL
