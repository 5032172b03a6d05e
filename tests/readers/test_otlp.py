import json
from base64 import b64encode
from collections import Counter
from itertools import product

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.traces import cases_of, pairs, wrapped
from vetoline.readers import Mapping, describe_skipped, read_otlp
from vetoline.readers.whole_traces import with_traces_assembled
from vetoline.schemas.errors import Unreadable
from vetoline.schemas.judge_mark import JUDGE_MARK

AT = "2026-01-01T00:00:00.000Z"
TRACE, SPAN = "ab" * 16, "cd" * 8
ASK = {"role": "user", "content": "Where?"}
REPLY = [{"role": "assistant", "parts": [{"type": "text", "content": "Here"}]}]
ENVELOPES = {
    "traces": ("resourceSpans", "scopeSpans", "spans", ExportTraceServiceRequest),
    "logs": ("resourceLogs", "scopeLogs", "logRecords", ExportLogsServiceRequest),
}


def span(attributes):
    return {"attributes": pairs(attributes)}


def apart(*spans):
    return [one | {"traceId": f"{number:032x}"} for number, one in enumerate(spans, 1)]


def event(name, body, time=1):
    return {"eventName": name, "body": wrapped(body), "timeUnixNano": str(time)}


@pytest.fixture(params=["json", "protobuf"])
def export(request):
    def export(signal, *entries, mapping=None, **options):
        resources, scopes, key, message = ENVELOPES[signal]
        entries = [{"traceId": TRACE.upper(), "spanId": SPAN} | entry for entry in entries]
        for entry, name in product(entries, ("traceId", "spanId")):
            if request.param == "protobuf":
                entry[name] = b64encode(bytes.fromhex(entry[name])).decode()
        body = {resources: [{scopes: [{key: entries}]}]}
        is_json = request.param == "json"
        data = (
            json.dumps(body).encode() if is_json else ParseDict(body, message()).SerializeToString()
        )
        options |= {"signal": signal, "encoding": request.param}
        mapping, skipped = mapping or Mapping(), options.pop("skipped", Counter())
        found = read_otlp(data, "p", AT, mapping, skipped, **options)
        return list(with_traces_assembled(found, mapping, skipped))

    return export


@pytest.mark.parametrize("signal", ["traces", "logs"])
@pytest.mark.parametrize("form", [json.dumps, list])
def test_current_genai_attributes_are_read_as_text_or_structure(export, signal, form):
    attributes = {
        "gen_ai.system_instructions": form([{"type": "text", "content": "Help."}]),
        "gen_ai.input.messages": form(
            [{"role": "user", "parts": [{"type": "text", "content": "Where?"}]}]
        ),
        "gen_ai.output.messages": form(REPLY),
        "gen_ai.response.model": "m",
        "gen_ai.response.id": "r",
        "vetoline.slices.language": "en",
        "app.tokens": 310,
    }
    [case] = export(signal, span(attributes), mapping=Mapping.parse(["item.tokens=app.tokens"]))
    assert case.item["messages"] == [{"role": "system", "content": "Help."}, ASK]
    assert case.item["tokens"] == 310
    assert (case.sample["output_text"], case.slices) == ("Here", {"language": "en"})
    assert case.source == {"model": "m", "trace_id": TRACE, "span_id": SPAN, "response_id": "r"}


def test_openllmetry_messages_are_sorted_as_numbers(export):
    attributes = {f"gen_ai.prompt.{n}.content": str(n) for n in sorted(range(12), key=str)}
    attributes["gen_ai.completion.0.tool_calls.0.name"] = "find"
    attributes["gen_ai.completion.0.tool_calls.0.arguments"] = "{}"
    [case] = export("traces", span(attributes))
    assert [turn["content"] for turn in case.item["messages"]] == [str(n) for n in range(12)]
    assert case.sample["output_tools"][0]["function"] == {"name": "find", "arguments": "{}"}


def test_openinference_is_read_from_messages_or_else_from_values(export):
    messages = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.contents.0.message_content.text": "Where?",
        "llm.output_messages.0.message.content": "Here",
    }
    values = {"input.value": "Where?", "output.value": "Here"}
    spans = [span({"openinference.span.kind": "LLM", **one}) for one in (messages, values)]
    cases = export("traces", *apart(*spans))
    assert [(c.item["messages"], c.sample["output_text"]) for c in cases] == [([ASK], "Here")] * 2


def test_traces_that_are_no_case_are_counted(export):
    skipped = Counter()
    judge = [{"role": "system", "parts": [{"type": "text", "content": JUDGE_MARK}]}]
    spans = apart(
        span({"http.route": "/"}),
        span({"gen_ai.operation.name": "chat"}),
        span({"gen_ai.operation.name": "chat"}) | {"status": {"code": 2}},
        span({"gen_ai.input.messages": judge, "gen_ai.output.messages": REPLY}),
        span({"gen_ai.output.messages": REPLY}),
    )
    [case] = export("traces", *spans, skipped=skipped)
    assert case.sample["output_text"] == "Here"
    assert skipped == {"not_chat": 1, "no_text": 1, "failed_call": 1, "judge_call": 1}
    assert "GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY" in "".join(describe_skipped(skipped))


SYSTEM = event("gen_ai.system.message", {"content": "Help."})
USER = event("gen_ai.user.message", {"content": "Where?"}, time=2)
CHOICE = event("gen_ai.choice", {"index": 0, "message": {"content": "Here"}}, time=3)


def test_old_events_are_joined_in_any_order_and_however_often_they_come(export):
    [case] = export("logs", CHOICE, USER, SYSTEM, USER, CHOICE)
    assert case.item["messages"] == [{"role": "system", "content": "Help."}, ASK]
    assert case.sample["output_text"] == "Here"


def test_an_old_choice_without_its_text_is_counted(export):
    skipped = Counter()
    choice = event("gen_ai.choice", {"index": 0, "message": {"role": "assistant"}})
    assert export("logs", choice, skipped=skipped) == []
    assert skipped == {"no_text": 1}


def test_tempos_envelope_and_base64_ids_are_read():
    one = span({"gen_ai.output.messages": REPLY})
    one["spanId"] = b64encode(bytes.fromhex(SPAN)).decode()
    [case] = cases_of([{"batches": [{"instrumentationLibrarySpans": [{"spans": [one]}]}]}])
    assert case.source == {"span_id": SPAN}


@pytest.mark.parametrize("encoding", ["json", "protobuf"])
def test_an_empty_request_is_fine_and_a_malformed_one_raises(encoding):
    assert read_otlp(b"", "p", AT, Mapping(), signal="traces", encoding=encoding) == []
    with pytest.raises(Unreadable):
        read_otlp(b"[1, 2]", "p", AT, Mapping(), signal="traces", encoding=encoding)


def test_a_span_whose_event_cannot_be_read_keeps_its_turn_from_passing(export):
    empty = json.dumps({"object": "chat.completion", "choices": []})
    events = [{"name": "gen_ai.choice", "attributes": pairs({"message": empty})}]
    answered = span({"gen_ai.operation.name": "chat", "gen_ai.output.messages": json.dumps(REPLY)})
    [case] = export("traces", answered, {"spanId": "ef" * 8, "events": events})
    assert case.sample["output_text"] == "Here" and case.sample["unread"]
