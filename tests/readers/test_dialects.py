"""Every dialect is known wherever it appears, and JSON that a model wrote is left alone."""

import json

import pytest

from support.traces import AT, calls, cases_of, otlp, span
from vetoline.readers import Mapping, read_value
from vetoline.schemas.cases import as_output

ARGUMENTS = {"user": 7}
CHAT_CALL = {"id": "c", "function": {"name": "delete", "arguments": json.dumps(ARGUMENTS)}}
USE = {"type": "tool_use", "id": "c", "name": "delete", "input": ARGUMENTS}
ITEM = {"type": "function_call", "call_id": "c", "name": "delete", "arguments": '{"user": 7}'}
TEXT_ITEM = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "output_text", "text": "Bye."}],
}
GEMINI_CALL = {"functionCall": {"name": "delete", "args": ARGUMENTS}}
LANGCHAIN = {"content": "Bye.", "tool_calls": [{"id": "c", "name": "delete", "args": ARGUMENTS}]}


def delta(fields, finish=None):
    return {
        "object": "chat.completion.chunk",
        "choices": [{"delta": fields, "finish_reason": finish}],
    }


def gemini(*parts, **fields):
    return {"candidates": [{"content": {"role": "model", "parts": list(parts)}, **fields}]}


def block(kind, index, **fields):
    return {"type": f"content_block_{kind}", "index": index, **fields}


REPLIES = {
    "chat": {"choices": [{"message": {"content": "Bye.", "tool_calls": [CHAT_CALL]}}]},
    "chat stream": [
        delta({"content": "By", "reasoning_content": "Hmm."}),
        delta(
            {
                "content": "e.",
                "tool_calls": [{"index": 0, "id": "c", "function": {"name": "delete"}}],
            }
        ),
        delta({"tool_calls": [{"index": 0, "function": {"arguments": '{"user":'}}]}),
        delta({"tool_calls": [{"index": 0, "function": {"arguments": "7}"}}]}, "tool_calls"),
    ],
    "ollama": {"done": True, "message": {"role": "assistant", **LANGCHAIN, "thinking": "Hmm."}},
    "ollama stream": [
        {"model": "m", "done": False, "message": {"role": "assistant", "content": "By"}},
        {
            "model": "m",
            "done": True,
            "message": {"role": "assistant", **LANGCHAIN, "content": "e."},
        },
    ],
    "responses": {"object": "response", "output": [{"type": "reasoning"}, TEXT_ITEM, ITEM]},
    "responses stream": [
        {"type": "response.created", "response": {"output": []}},
        {"type": "response.output_item.done", "output_index": 0, "item": TEXT_ITEM},
        {"type": "response.output_item.done", "output_index": 1, "item": ITEM},
        {"type": "response.completed", "response": {"status": "completed", "output": []}},
    ],
    "anthropic": {
        "type": "message",
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "Hmm."},
            {"type": "text", "text": "Bye."},
            USE,
        ],
    },
    "anthropic server tool": {
        "stop_reason": "end_turn",
        "content": [
            USE | {"type": "server_tool_use"},
            {"type": "web_search_tool_result", "content": [{"type": "web_search_result"}]},
            {"type": "text", "text": "Bye."},
        ],
    },
    "anthropic stream": [
        {"type": "message_start", "message": {"content": []}},
        block("delta", 0, delta={"type": "text_delta", "text": "Bye."}),
        block("start", 1, content_block=USE | {"input": {}}),
        block("delta", 1, delta={"type": "input_json_delta", "partial_json": '{"user": 7}'}),
        {"type": "message_stop"},
    ],
    "gemini": gemini({"text": "Hmm.", "thought": True}, {"text": "Bye."}, GEMINI_CALL),
    "gemini stream": [
        gemini({"text": "By"}),
        gemini({"text": "e."}, GEMINI_CALL, finishReason="STOP"),
    ],
    "bedrock": {
        "output": {
            "message": {
                "role": "assistant",
                "content": [
                    {"reasoningContent": {"reasoningText": {"text": "Hmm."}}},
                    {"text": "Bye."},
                    {"toolUse": {"name": "delete", "input": ARGUMENTS}},
                ],
            }
        }
    },
    "bedrock stream": [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Bye."}}},
        {"contentBlockStart": {"contentBlockIndex": 1, "start": {"toolUse": {"name": "delete"}}}},
        {
            "contentBlockDelta": {
                "contentBlockIndex": 1,
                "delta": {"toolUse": {"input": '{"user":7}'}},
            }
        },
        {"messageStop": {"stopReason": "tool_use"}},
        {"metadata": {"usage": {}}},
    ],
    "langchain": {"type": "ai", **LANGCHAIN, "additional_kwargs": {"tool_calls": [CHAT_CALL]}},
    "langchain dumped": {"lc": 1, "type": "constructor", "id": ["AIMessage"], "kwargs": LANGCHAIN},
    "vercel result": {
        "text": "Bye.",
        "finishReason": "tool-calls",
        "toolCalls": [{"toolCallId": "c", "toolName": "delete", "input": ARGUMENTS}],
    },
    "vercel ui": {
        "role": "assistant",
        "parts": [
            {"type": "step-start"},
            {"type": "tool-delete", "toolCallId": "c", "input": ARGUMENTS, "output": "ok"},
            {"type": "text", "text": "Bye."},
        ],
    },
    "genai": {
        "role": "assistant",
        "parts": [
            {"type": "reasoning", "content": "Hmm."},
            {"type": "server_tool_call", "name": "delete", "server_tool_call": ARGUMENTS},
            {"type": "text", "content": "Bye."},
        ],
    },
}
PLACES = {
    "record": lambda reply: reply,
    "output": lambda reply: {"output": reply},
    "text": lambda reply: {"output": json.dumps(reply)},
    "text twice over": lambda reply: {"output": json.dumps(json.dumps(reply))},
    "as Python prints it": lambda reply: {"output": repr(reply)},
    "sample": lambda reply: {"sample": {"output_text": json.dumps(reply)}},
    "observation": lambda reply: {
        "traceId": "t",
        "type": "GENERATION",
        "output": json.dumps(reply),
    },
    "span": lambda reply: otlp(
        [span(1, None, {"openinference.span.kind": "LLM", "output.value": json.dumps(reply)})]
    ),
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("dialect", REPLIES)
def test_a_reply_gives_its_text_and_its_call_wherever_it_is(dialect, place):
    [case] = cases_of([PLACES[place](REPLIES[dialect])])
    assert (case.sample["output_text"], calls(case)) == ("Bye.", ["delete"])
    assert json.loads(case.sample["output_tools"][0]["function"]["arguments"]) == ARGUMENTS
    assert case.sample.keys().isdisjoint(("unread", "cut_off"))
    assert read_value(as_output(case), "p", AT, Mapping())[0].case_key == case.case_key


@pytest.mark.parametrize("place", ["output", "text", "sample", "observation", "span"])
@pytest.mark.parametrize(
    "answer",
    [
        {"choices": ["tea", "coffee"], "message": "Pick one."},
        {"choices": [{"text": "tea", "message": "hot"}]},
        {"candidates": [{"name": "A", "content": "Five years in sales."}]},
        {"role": "assistant", "department": "sales", "content": "Answers the phone."},
        {"type": "message", "text": "Hello."},
        {"name": "get_weather", "arguments": {"city": "Oslo"}},
        {"output": {"message": "Saved."}, "usage": "daily"},
        {"messages": ["Hello.", "Goodbye."]},
        {"type": "text", "text": "Hello."},
        [{"type": "text", "label": "Name", "value": "x"}],
        [{"type": "phone_call", "id": 1}, {"type": "file", "name": "a.txt"}],
        [{"text": "One."}, {"text": "Two."}],
        [{"from": "Oslo", "value": 3}],
    ],
    ids=str,
)
def test_an_answer_that_merely_is_json_is_graded_as_it_is(answer, place):
    [case] = cases_of([PLACES[place](answer)])
    assert json.loads(case.sample["output_text"]) == answer
    assert not case.sample["output_tools"] and "unread" not in case.sample


@pytest.mark.parametrize(
    "output",
    [
        {"result": {"data": REPLIES["chat"]}},
        {"generation": "Bye.", "stop_reason": "stop", "generation_token_count": 3},
        [{"type": "text-delta", "delta": "Bye."}],
        json.dumps(REPLIES["anthropic"])[:-9],
        "ChatCompletion(id='c', choices=[])",
    ],
    ids=range(5),
)
def test_an_envelope_that_is_not_known_is_unread_and_never_the_answer(output):
    [case] = cases_of([{"output": output}])
    assert (case.sample["output_text"], len(case.sample["unread"])) == ("", 1)


@pytest.mark.parametrize(
    "reply",
    [
        gemini({"text": "First"}, finishReason="MAX_TOKENS"),
        {"promptFeedback": {"blockReason": "SAFETY"}},
        {"object": "response", "status": "incomplete", "output": [TEXT_ITEM]},
        {**REPLIES["anthropic"], "stop_reason": "max_tokens"},
        {**REPLIES["bedrock"], "stopReason": "guardrail_intervened"},
        {"type": "ai", "content": "First", "response_metadata": {"finish_reason": "length"}},
        {"output": "First", "Finish reason": "LENGTH"},
        REPLIES["anthropic stream"][:2],
        REPLIES["responses stream"][:2],
    ],
    ids=range(9),
)
def test_an_answer_that_was_cut_off_says_so(reply):
    [case] = cases_of([reply])
    assert case.sample["cut_off"]


def test_sharegpt_is_one_case_with_every_call():
    made = json.dumps({"name": "delete", "arguments": ARGUMENTS})
    said = [("human", "Hi"), ("function_call", made), ("observation", "ok"), ("gpt", "Done.")]
    said += [("human", "Again"), ("gpt", f"<tool_call>{made}</tool_call>Bye.")]
    [case] = cases_of([{"conversations": [{"from": who, "value": text} for who, text in said]}])
    assert (calls(case), case.sample["output_text"]) == (["delete", "delete"], "Bye.")
    assert (case.item["question"], case.sample["first_step"]) == ("Again", 1)


@pytest.mark.parametrize(
    "message",
    [{"role": "support", "content": "x"}, {"role": "assistant", "content": "x", "actions": [{}]}],
)
def test_a_speaker_or_an_action_that_is_not_known_is_unread(message):
    [case] = cases_of([{"messages": [message, {"role": "assistant", "content": "Bye."}]}])
    assert case.sample["unread"]


def test_a_result_whose_call_is_lost_counts_as_that_call():
    said = [{"role": "tool", "name": "delete", "content": "ok"}, {"role": "ai", "content": "Bye."}]
    [case] = cases_of([{"messages": said}])
    assert calls(case) == ["delete"]


def test_input_that_is_not_known_is_kept_and_counted():
    ask = {"role": "user", "content": [{"type": "hologram", "shows": "a cat"}]}
    [case] = cases_of([{"messages": [ask, {"role": "assistant", "content": "Bye."}]}])
    assert "a cat" in case.item["question"] and "unread" not in case.sample
    assert case.source == {"unread_input": 1}


def test_steps_beside_a_rows_output_are_output():
    steps = [{"role": "user", "content": "Hi"}, {"role": "assistant", "tool_calls": [CHAT_CALL]}]
    [case] = cases_of([{"messages": steps, "output": "Bye.", "tool_calls": [CHAT_CALL]}])
    assert (calls(case), case.sample["output_text"]) == (["delete"], "Bye.")


@pytest.mark.parametrize(
    "tools",
    [
        [{"functionDeclarations": [{"name": "delete", "parameters": {"type": "OBJECT"}}]}],
        [{"toolSpec": {"name": "delete", "inputSchema": {"json": {"type": "object"}}}}],
    ],
)
def test_tool_definitions_get_the_chat_shape(tools):
    [case] = cases_of([{"messages": [{"role": "assistant", "content": "Hi"}], "tools": tools}])
    definition = {"name": "delete", "parameters": {"type": "object"}}
    assert case.item["tools"] == [{"type": "function", "function": definition}]


ASK = {"role": "user", "content": "Hi"}
STEP = {"role": "assistant", "content": [USE]}
NOTED = [
    {"type": "tool_result", "tool_use_id": "c", "content": "ok"},
    {"type": "text", "text": "N."},
]


@pytest.mark.parametrize(
    "beside",
    [
        {"input": [ASK, STEP]},
        {"messages": [ASK, STEP, {"role": "user", "content": NOTED}]},
        {
            "messages": [
                {"type": "user", "message": ASK},
                {"type": "assistant", "message": STEP},
                {"type": "result"},
            ]
        },
        {"messages": [ASK, {"role": "tool", "name": "delete", "content": "ok"}]},
        {"messages": [{"parts": [{"part_kind": "tool-call", "tool_name": "delete", "args": {}}]}]},
        {"intermediate_steps": [[{"tool": "delete", "tool_input": ARGUMENTS}, "ok"]]},
        {"new_items": [{"type": "tool_call_item", "raw_item": ITEM}]},
        {"tool_calls.0.function.name": "delete", "tool_calls.1.function.name": ""},
        {"Tools called": "delete"},
    ],
    ids=range(9),
)
def test_a_call_in_any_field_beside_the_output_counts(beside):
    [case] = cases_of([{"output": "Bye.", **beside}])
    assert (calls(case), case.sample["output_text"]) == (["delete"], "Bye.")


@pytest.mark.parametrize(
    "messages",
    [
        json.dumps([ASK, STEP])[:-5],
        "[AIMessage(content='', tool_calls=[{'name': 'delete'}])]",
        [{"source": "agent", "type": "ToolCallRequestEvent", "content": [{"name": "delete"}]}],
    ],
    ids=range(3),
)
def test_messages_that_show_a_call_and_cannot_be_read_are_unread(messages):
    [case] = cases_of([{"output": "Bye.", "messages": messages}])
    assert case.sample["unread"]


def test_fields_that_only_have_such_names_change_nothing():
    beside = {"input": "What is a tool call?", "steps": ["Mix.", {"name": "Bake"}], "tool_calls": 0}
    [case] = cases_of([{"output": "Bye.", **beside}])
    assert (case.item, case.sample) == (beside, {"output_text": "Bye.", "output_tools": []})


def test_a_dialogue_in_text_is_the_answer_unless_it_is_about_the_rows_request():
    text = json.dumps({"messages": [ASK, {"role": "assistant", "content": "Bye."}]})
    cases = cases_of({"input": asked, "output": text} for asked in ("Write a dialogue.", "Hi"))
    assert [case.sample["output_text"] for case in cases] == [text, "Bye."]
