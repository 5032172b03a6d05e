"""How the spans of a trace become turns."""

import json
from base64 import b64encode
from collections import Counter

import pytest

from support.traces import (
    TRACE,
    agent,
    agent_trace,
    calling,
    calls,
    cases_of,
    chat,
    otlp,
    result,
    said,
    span,
    tool,
)
from vetoline.readers import Mapping
from vetoline.readers.traces import tree

SYSTEM, ASK, DONE = said("system", "Help."), said("user", "Refund A-1"), said("assistant", "Done.")
ROOT = span(1, None, {}, end=99)


def turns(*spans, **options):
    return cases_of([otlp(spans)], **options)


def test_a_turn_holds_each_message_once_with_its_output_marked_off():
    root = {"vetoline.slices.plan": "pro", "user.id": "u-1", "session.id": "s-1"}
    [case] = turns(*agent_trace(TRACE, ["check", "refund"], **root))
    assert [m["role"] for m in case.item["messages"]] == [
        "system",
        "user",
        *["assistant", "tool"] * 2,
    ]
    assert (case.sample["first_step"], calls(case)) == (2, ["check", "refund"])
    assert (case.item["question"], case.item["context"]) == ("Refund order A-1", ["ok", "ok"])
    assert (case.id, case.slices, case.conversation_id) == (TRACE, {"plan": "pro"}, "s-1")
    assert (case.source["user_id"], case.source["trace_id"]) == ("u-1", TRACE)


def test_the_root_is_believed_before_other_spans():
    inner = chat([ASK], DONE) | {"session.id": "inner", "vetoline.slices.team": "a"}
    [case] = turns(span(2, 1, inner), span(1, None, {"session.id": "outer"}))
    assert (case.conversation_id, case.slices) == ("outer", {"team": "a"})


def test_a_call_that_only_its_tool_span_records_counts():
    [case] = turns(ROOT, span(2, 1, tool("delete")), span(3, 1, chat([ASK], DONE)))
    assert (calls(case), case.sample["output_text"]) == (["delete"], "Done.")


def test_a_call_that_only_a_later_prompt_records_counts():
    [case] = turns(ROOT, span(3, 1, chat([ASK, calling("delete"), result("ok")], DONE)))
    assert calls(case) == ["delete"]


def test_the_same_call_made_twice_counts_twice():
    once = [ASK, calling("refund"), result("ok")]
    [case] = turns(
        ROOT,
        span(2, 1, chat([ASK], calling("refund"))),
        span(3, 1, tool("refund")),
        span(4, 1, chat(once, calling("refund"))),
        span(5, 1, tool("refund")),
        span(6, 1, chat([*once, calling("refund"), result("ok")], DONE)),
    )
    assert calls(case) == ["refund", "refund"]


def test_a_tool_that_ran_with_other_values_than_the_model_gave_is_another_call():
    asked = span(2, 1, chat([ASK], calling("refund", "c1", amount=5)))
    [case] = turns(ROOT, asked, span(3, 1, tool("refund", "other", amount=500)))
    assert calls(case) == ["refund", "refund"]


@pytest.mark.parametrize("parent", [1, 2], ids=["side by side", "nested"])
@pytest.mark.parametrize("reply", [calling("refund"), None], ids=["both", "one silent"])
def test_a_call_that_two_layers_record_is_one_call(parent, reply):
    outer = span(2, 1, chat([ASK], reply), 2, 5)
    [case] = turns(ROOT, outer, span(3, parent, chat([ASK], calling("refund")), 3, 4))
    assert (calls(case), case.sample.get("unread")) == (["refund"], None)


def test_a_sub_agents_calls_belong_to_the_turn_and_its_prompt_is_no_request():
    inner = said("user", "Close the account.")
    [case] = turns(
        span(1, None, agent("Refund A-1", "All done."), end=99),
        span(2, 1, chat([ASK], calling("delegate"))),
        span(3, 1, tool("delegate", returns="Closed."), end=9),
        span(4, 3, agent("Close the account.", "Closed."), end=8),
        span(5, 4, chat([inner], calling("delete", "c2"))),
        span(6, 4, chat([inner, calling("delete", "c2"), result("ok", "c2")], DONE)),
    )
    assert (case.item["question"], calls(case)) == ("Refund A-1", ["delegate", "delete"])
    assert case.sample["output_text"] == "All done."


def test_a_trace_that_answers_two_requests_gives_two_cases():
    again = [SYSTEM, ASK, DONE, said("user", "And A-2?")]
    first, second = turns(
        ROOT, span(2, 1, chat([SYSTEM, ASK], DONE)), span(3, 1, chat(again, calling("refund")))
    )
    assert (first.id, second.id) == (f"{TRACE}#1", f"{TRACE}#2")
    assert (second.item["question"], second.sample["first_step"]) == ("And A-2?", 4)
    assert (calls(first), calls(second)) == ([], ["refund"])


def test_agents_that_run_at_once_under_one_root_have_a_turn_each():
    spans = [span(2, 1, agent("A?"), end=20), span(3, 1, agent("B?"), end=20)]
    spans += [span(4, 2, chat([ASK], calling("a"))), span(5, 3, chat([ASK], calling("b")))]
    spans += [span(6, 2, chat([ASK], DONE))]
    assert [(c.item["question"], calls(c)) for c in turns(ROOT, *spans)] == [
        ("A?", ["a"]),
        ("B?", ["b"]),
    ]


def test_the_steps_of_a_pipeline_are_one_turn():
    rewrite = chat([said("system", "Rewrite."), ASK], said("assistant", "refund policy"))
    found = {"openinference.span.kind": "RETRIEVER", "retrieval.documents.0.document.content": "30"}
    answer = chat([SYSTEM, said("user", "Context: 30")], DONE)
    [case] = turns(ROOT, span(2, 1, rewrite), span(3, 1, found), span(4, 1, answer))
    assert (case.item["question"], case.item["context"]) == ("Refund A-1", ["30"])


def test_a_failed_call_spoils_a_turn_only_if_nothing_followed_it():
    failed = span(3, 1, chat([ASK]), status={"code": 2})
    [retried] = turns(ROOT, failed, span(4, 1, chat([ASK], DONE)))
    assert retried.sample.keys() == {"output_text", "output_tools", "first_step"}
    [ended] = turns(ROOT, span(2, 1, chat([ASK], calling("look"))), failed)
    assert ended.sample["cut_off"] == "error"


def test_a_call_with_no_reply_is_unread_unless_the_trace_has_it_elsewhere():
    silent = span(2, 1, chat([ASK]))
    [shown] = turns(ROOT, silent, span(3, 1, chat([ASK, calling("look"), result("ok")], DONE)))
    assert (calls(shown), shown.sample.get("unread")) == (["look"], None)
    [lost] = turns(ROOT, silent, span(3, 1, chat([SYSTEM, ASK], DONE)))
    assert "without its reply" in lost.sample["unread"][0]


def test_an_agent_whose_words_were_not_traced_is_unread():
    [case] = turns(span(1, None, agent()), span(2, 1, tool("look")))
    assert (calls(case), len(case.sample["unread"])) == (["look"], 1)


@pytest.mark.parametrize(
    "attributes",
    [
        {"gen_ai.output.messages": json.dumps([DONE])[:40]},
        {"gen_ai.completion.0.content": "x" * 4096},
        {"gen_ai.completion.0.content": "x" * 200, "gen_ai.prompt.0.content": "y" * 200},
        {"gen_ai.output.messages": json.dumps([{**DONE, "finish_reason": "tool_call"}])},
        {"gen_ai.output.messages": json.dumps([DONE]), "pydantic_ai.all_messages": "[{}]"}
        | {"pydantic_ai.new_message_index": "first"},
    ],
    ids=["broken JSON", "round length", "same length", "missing call", "wrong type"],
)
def test_output_that_the_exporter_cut_or_that_cannot_be_read_is_unread(attributes):
    [case] = turns(span(1, None, {"gen_ai.operation.name": "chat", **attributes}))
    assert case.sample["unread"]


def broken_spans():
    good, broken = span(2, 1, chat([ASK], DONE)), span(3, 1, {}) | {"startTimeUnixNano": "soon"}
    yield [otlp([ROOT, good, broken])]
    in_base64 = {"traceId": b64encode(bytes.fromhex(TRACE)).decode()}
    yield [otlp([good | in_base64, broken | in_base64])]
    tags = [{"key": key, "value": value} for key, value in chat([ASK], DONE).items()]
    jaeger = {"traceID": "ab12", "spanID": "02", "tags": tags}
    yield [{"traceID": "ab12", "spans": [jaeger, jaeger | {"spanID": "03", "startTime": "soon"}]}]
    row = {"trace_id": TRACE, "span_id": "02", "attributes": chat([ASK], DONE)}
    yield [row, row | {"span_id": "03", "start_time": "soon"}]
    langfuse = {"traceId": TRACE, "id": "a", "type": "GENERATION", "output": "Done."}
    yield [langfuse, langfuse | {"id": "b", "type": "TOOL", "startTime": "soon"}]
    run = {"id": "a", "run_type": "llm", "inputs": {}, "outputs": {"output": "Done."}}
    yield [run, run | {"id": "b", "parent_run_id": "a", "start_time": "soon"}]


@pytest.mark.parametrize("records", list(broken_spans()))
def test_a_span_that_is_a_dead_letter_keeps_its_turn_from_passing(records):
    letter, case = cases_of(records)
    assert (letter.cause, case.sample["output_text"]) == ("bad_field", "Done.")
    assert "soon" in case.sample["unread"][0]


def test_traces_with_no_output_are_counted():
    skipped = Counter()
    spans = [
        span(1, None, given, trace=f"{n:032x}") for n, given in enumerate([{}, chat([ASK])], 1)
    ]
    assert (turns(*spans, skipped=skipped), +skipped) == ([], {"not_chat": 1, "no_text": 1})


def test_spans_whose_parents_form_a_circle_are_read():
    [case] = turns(span(1, 2, tool("look")), span(2, 1, chat([ASK], DONE)))
    assert calls(case) == ["look"]


def test_history_that_every_call_repeats_is_held_once(monkeypatch):
    monkeypatch.setattr(tree, "BYTES_MAX", 100_000)
    spans = agent_trace(TRACE, ["look"] * 20, question="Where is it? " * 2_000)
    [case] = cases_of(otlp([one]) for one in spans)
    assert (len(calls(case)), case.sample.get("unread")) == (20, None)


@pytest.mark.parametrize(("limit", "value"), [("SPANS_MAX", 5), ("BYTES_MAX", 500)])
def test_a_trace_past_a_limit_is_unread_and_keeps_what_can_veto_it(monkeypatch, limit, value):
    monkeypatch.setattr(tree, limit, value)
    [case] = turns(*agent_trace(TRACE, ["delete"] * 9))
    assert "past the limit" in case.sample["unread"][-1] and "delete" in calls(case)


def test_a_turn_too_large_for_a_case_is_unread_and_keeps_its_calls():
    large = [span(n, 1, tool("read", f"c{n}", f"{n} " * 1_500_000)) for n in (2, 3, 4)]
    [case] = cases_of(otlp([one]) for one in [ROOT, *large, span(5, 1, chat([ASK], DONE))])
    assert "8 MiB" in case.sample["unread"][0]
    assert [call["name"] for call in case.sample["output_tools"]] == ["read"] * 3


def test_the_unit_call_gives_a_case_for_each_model_call():
    cases = turns(*agent_trace(TRACE, ["look"]), mapping=Mapping(unit="call"))
    assert [(c.id[-1], calls(c), c.sample["output_text"]) for c in cases] == [
        ("2", ["look"], ""),
        ("4", [], "Done."),
    ]


def test_a_langfuse_page_gives_its_turns():
    row = {"type": "GENERATION", "startTime": "2026-01-01T00:00:00Z", "input": json.dumps([ASK])}
    rows = [
        {**row, "id": "a", "traceId": "AB12", "output": json.dumps(DONE), "userId": "u-1"},
        {**row, "id": "b", "traceId": "t2", "output": '{"ratio":  1}'},
        {**row, "id": "c", "traceId": "t3"},
        {**row, "id": "d", "traceId": "t4", "type": "SPAN", "output": "x"},
    ]
    skipped = Counter()
    cases = cases_of([{"data": rows, "meta": {}}], skipped=skipped)
    assert [case.sample["output_text"] for case in cases] == ["Done.", '{"ratio":  1}']
    assert (cases[0].id, cases[0].source["user_id"]) == ("ab12", "u-1")
    assert skipped == {"no_text": 1, "not_chat": 1}


def langsmith():
    reply = {"type": "ai", "content": "", "tool_calls": [{"name": "delete", "args": {}, "id": "c"}]}
    model = {
        "id": "m",
        "run_type": "llm",
        "inputs": {"messages": [[{"type": "human", "content": "Hi"}]]},
    }
    model["outputs"] = {"generations": [[{"message": reply}]]}
    root = {
        "id": TRACE,
        "run_type": "chain",
        "inputs": {"input": "Hi"},
        "outputs": {"output": "Done."},
    }
    return [root | {"child_runs": [model]}]


def phoenix():
    call = {"tool_call.function.name": "delete", "tool_call.function.arguments": "{}"}
    row = {
        "context.trace_id": TRACE,
        "context.span_id": "02",
        "parent_id": "01",
        "span_kind": "LLM",
    }
    row["attributes.llm.output_messages"] = [
        {"message.role": "assistant", "message.tool_calls": [call]}
    ]
    root = {"context": {"trace_id": TRACE, "span_id": "01"}, "span_kind": "CHAIN"}
    return [row, root | {"attributes": {"input": {"value": "Hi"}, "output": {"value": "Done."}}}]


def jaeger():
    def one(span_id, references, attributes):
        tags = [{"key": key, "value": value} for key, value in attributes.items()]
        return {"traceID": TRACE, "spanID": span_id, "references": references, "tags": tags}

    inner = one("2", [{"traceID": TRACE, "spanID": "1"}], chat([], calling("delete")))
    return [{"data": [{"traceID": TRACE, "spans": [one("1", [], agent("Hi", "Done.")), inner]}]}]


def vercel():
    made = json.dumps([{"toolCallId": "c", "toolName": "delete", "input": "{}"}])
    root = {"ai.operationId": "ai.generateText", "ai.prompt": '{"prompt": "Hi"}'}
    step = {"ai.operationId": "ai.generateText.doGenerate", "ai.response.toolCalls": made}
    ran = {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "delete", "ai.toolCall.id": "c"}
    spans = [span(1, None, root | {"ai.response.text": "Done."}), span(2, 1, step), span(3, 1, ran)]
    return [otlp(spans)]


@pytest.mark.parametrize("export", [langsmith, phoenix, jaeger, vercel])
def test_each_tools_export_gives_the_same_turn(export):
    [case] = cases_of(export())
    assert (case.id, case.item["question"]) == (TRACE, "Hi")
    assert (calls(case), case.sample["output_text"]) == (["delete"], "Done.")
    assert "unread" not in case.sample


@pytest.mark.parametrize(
    "attributes",
    [
        {"mlflow.spanType": '"TOOL"', "mlflow.spanInputs": "{}"},
        {"langsmith.span.kind": "tool", "gen_ai.prompt": "{}"},
        {
            "request_data": '{"messages": []}',
            "response_data": json.dumps({"message": calling("delete")}),
        },
    ],
    ids=["MLflow", "LangSmith", "Logfire"],
)
def test_a_call_counts_in_each_convention_beside_another(attributes):
    [case] = turns(ROOT, span(2, 1, attributes, name="delete"), span(3, 1, chat([ASK], DONE)))
    assert calls(case) == ["delete"]


def test_an_agent_that_is_given_the_last_ones_answer_goes_on_with_its_turn():
    spans = [span(2, 1, agent("Check A-1"), end=4), span(3, 2, chat([ASK], DONE))]
    spans += [
        span(5, 1, agent("The checker says: Done."), end=7),
        span(6, 5, chat([ASK], calling("refund"))),
    ]
    assert [case.id for case in turns(ROOT, *spans)] == [TRACE]
