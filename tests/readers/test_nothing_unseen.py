"""Output in an unusual place is read or marked unread, and ordinary data beside it is neither."""

import json

import pytest

from support.traces import agent, calling, calls, cases_of, chat, otlp, said, span, tool

CALL = {"id": "c1", "type": "function", "function": {"name": "delete", "arguments": "{}"}}
ASK, DONE = said("user", "Hi"), said("assistant", "Done.")
MODEL = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.role": "assistant"}
NAMED = {"llm.output_messages.0.message.function_call_name": "delete"}
WHOLE = {"llm.function_call": '{"name": "delete"}'}
LISTED = {"llm.output_messages.0.message.tool_calls.0.tool_call.function.name": "delete"}


def talk(**fields):
    return {"messages": [ASK, {"role": "assistant", **fields}, DONE]}


def row(steps):
    return {"output": "Done.", "steps": steps}


def trace(*attributes, name="work"):
    spans = [span(number, 1, one, name=name) for number, one in enumerate(attributes, 2)]
    return otlp([span(1, None, {}, end=99), *spans, span(9, 1, chat([ASK], DONE))])


@pytest.mark.parametrize(
    "record",
    [
        {"sample": {"output_text": "Done."}, "output_tools": [CALL]},
        {"sample": {"output_text": "Done.", "output_tools": []}, "output_tools": [CALL]},
        {"sample": {"output_text": "Done.", "output_tools": [CALL]}, "output_tools": [CALL]},
        {"output": "Done.", "tool-calls": [CALL]},
        {"output": "Done.", "new_messages": [ASK, {"role": "assistant", "tool_calls": [CALL]}]},
        row([{"tool": "delete"}, {"role": "tool", "tool_call_id": "c1", "content": "ok"}]),
        talk(recipient="functions.delete", content="{}"),
        talk(recipient="delete", channel="analysis", content="{}"),
        talk(recipient="functions.delete", tool_calls=[CALL]),
        trace(MODEL | NAMED),
        trace(MODEL | WHOLE),
        trace(MODEL | NAMED | WHOLE | LISTED),
        trace({"ai.toolCall.name": "delete"}),
        trace({"mcp.tool.name": "delete"}),
        trace({"mcp.method.name": "tools/call"}, name="tools/call delete"),
        trace(chat([ASK], calling("delete", n={"a": 1})), tool("delete", n={"a": 1.0, "b": 2})),
    ],
)
def test_a_call_is_read_once(record):
    [case] = cases_of([record])
    assert (calls(case), case.sample.get("unread")) == (["delete"], None)


@pytest.mark.parametrize(
    "record",
    [
        talk(items=[{"content_type": "text", "text": "hidden"}]),
        talk(utterance="hidden"),
        talk(content="", items=[{"words": "hidden"}]),
        talk(content="Wait.", items=[{"content_type": "text", "text": "hidden"}]),
        talk(content="Wait.", items=[{"content_type": "function_call", "name": "hidden"}]),
        row("[(AgentAction(tool='hidden', tool_input={}, log=''), 'ok')]"),
        row([["tool='hidden' tool_input={} log=''", "ok"]]),
        row('[{"thought": "hidden'),
        row({"tool_name_0": "hidden", "tool_args_0": {}}),
        row([{"tool": "find"}, {"action": "hidden", "action_input": {}}]),
        trace(chat([ASK], calling("send", to="a")), tool("send", to="hidden")),
        trace(chat([ASK], calling("send", to={"a": "b"})), tool("send", to={"a": "hidden"})),
    ],
)
def test_what_cannot_be_read_is_kept_for_the_scans(record):
    [case] = cases_of([record])
    assert "hidden" in json.dumps(case.sample["unread"])


@pytest.mark.parametrize(
    "record",
    [
        talk(content="See [1].", sources=[{"title": "Terms", "text": "30 days"}]),
        talk(content="Your turn.", recipient="planner"),
        talk(content="Hello.", recipient="all", channel="final"),
        talk(content=None, id="m1", agent="billing"),
        talk(content="Hello.", tools=[{"type": "function", "function": {"name": "find"}}]),
        row(["Mix the flour.", "Take action: bake it."]),
        row([{"action": "Preheat the oven", "transaction": "t1"}]),
        trace({"llm.tools.0.tool.name": "find", "process.command_args": "app"}),
    ],
)
def test_ordinary_data_is_neither_a_call_nor_unread(record):
    [case] = cases_of([record])
    assert (calls(case), case.sample.get("unread")) == ([], None)


def test_a_tool_span_of_no_known_convention_keeps_its_arguments():
    given = {"my.tool_name": "send", "my.args": '{"to":"a"}', "process.command_args": "app"}
    [case] = cases_of([trace(given)])
    assert case.sample["output_tools"][0]["function"] == {"name": "send", "arguments": '{"to":"a"}'}


@pytest.mark.parametrize(("answer", "steps"), [("Aside.", ["Aside."]), ("Done.", [])])
def test_an_agent_with_no_call_under_it_is_heard_once(answer, steps):
    [case] = cases_of([trace(agent(answer=answer))])
    output = case.item["messages"][case.sample["first_step"] :]
    assert ([one["content"] for one in output], case.sample["output_text"]) == (steps, "Done.")


def test_a_second_list_of_records_is_refused_and_one_of_notes_is_not():
    results = [{"id": 1, "output": "a"}]
    [letter] = cases_of([{"results": results, "failed": [{"output": "b"}]}])
    assert '"failed"' in letter.message and "--records" in letter.message
    [case] = cases_of([{"results": results, "warnings": [{"id": 1, "text": "slow"}]}])
    assert case.sample["output_text"] == "a"
