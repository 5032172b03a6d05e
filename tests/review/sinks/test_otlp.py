from collections import Counter

import pytest
from msgspec.structs import replace
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)

from support.contracts import CHECKS
from support.grading import NOW, PLANTED_KEY
from support.sinks import ALERT, Feeder, StillHeld, resolved
from vetoline.readers import Mapping, read_otlp

SPAN = {"trace_id": "ab" * 16, "span_id": "cd" * 8, "response_id": "chatcmpl-1"}
NAME, LABEL = "gen_ai.evaluation.name", "gen_ai.evaluation.score.label"


def events_of(request):
    resources = ExportLogsServiceRequest.FromString(request.body).resource_logs
    return [event for one in resources for scope in one.scope_logs for event in scope.log_records]


def attributes(event):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in event.attributes}


def test_each_grade_and_the_disposition_is_an_event_on_the_graded_span(receiver, monkeypatch):
    monkeypatch.setenv("HEADERS", "Authorization=Bearer%20sesame, x-team=a=b")
    Feeder("otlp", url=receiver.url, headers_env="HEADERS").send(resolved(source=SPAN)[0])
    (request,) = receiver.requests
    assert (request.path, request.headers["content-type"]) == ("/v1/logs", "application/x-protobuf")
    assert (request.headers["authorization"], request.headers["x-team"]) == ("Bearer sesame", "a=b")
    events = events_of(request)
    assert {(e.event_name, e.trace_id.hex(), e.span_id.hex()) for e in events} == {
        ("gen_ai.evaluation.result", SPAN["trace_id"], SPAN["span_id"])
    }
    said = list(map(attributes, events))
    labels = {one[NAME]: one[LABEL] for one in said}
    assert labels == {"secret_scan": "detected", "brevity": "pass", "disposition": "fail"}
    assert {one["gen_ai.response.id"] for one in said} == {"chatcmpl-1"}
    assert PLANTED_KEY.encode() not in request.body


def test_a_graders_error_has_a_type_and_no_verdict(receiver):
    broken = {"type": "length", "name": "broken", "max": 9, "input": "{{item.absent}}"}
    Feeder("otlp", url=receiver.url).send(resolved("Hello.", [*CHECKS, broken])[0])
    *_, erred, whole = map(attributes, events_of(receiver.requests[0]))
    assert erred["error.type"] and not any(".score." in key for key in erred)
    assert whole[LABEL] == "incomplete"


def test_another_tools_kind_of_trace_id_is_left_out(receiver):
    decision, _ = resolved(source={"trace_id": "trace-17", "span_id": "cd" * 8})
    Feeder("otlp", url=f"{receiver.url}/v1/logs").send(decision)
    assert receiver.requests[0].path == "/v1/logs"
    assert {(e.trace_id, e.span_id) for e in events_of(receiver.requests[0])} == {(b"", b"")}


def test_our_events_are_not_graded_if_a_collector_sends_them_back(receiver):
    Feeder("otlp", url=receiver.url, alerts=True).send(resolved(source=SPAN)[0], ALERT)
    body, skipped = receiver.requests[0].body, Counter()
    assert read_otlp(body, "", NOW, Mapping(), skipped, signal="logs", encoding="protobuf") == []
    assert skipped == {"not_chat": 4}


def test_a_refused_batch_is_halved_until_the_bad_record_is_alone(receiver):
    taken = []

    def collector(request):
        ids = [attributes(event)["vetoline.case.id"] for event in events_of(request)]
        taken.extend([] if "c3" in ids else ids)
        return 400 if "c3" in ids else 200

    receiver.script = collector
    decision, _ = resolved()
    decisions = [replace(decision, case_id=f"c{n}") for n in range(6)]
    assert list(Feeder("otlp", url=receiver.url).send(*decisions)) == [3]
    assert Counter(taken) == dict.fromkeys(["c0", "c1", "c2", "c4", "c5"], 3)


def test_a_collector_that_refuses_everything_loses_nothing(receiver):
    receiver.script = lambda request: 400
    with pytest.raises(StillHeld):
        Feeder("otlp", url=receiver.url).send(resolved()[0])


def test_a_partial_success_is_recorded_and_never_sent_again(receiver):
    reply = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1})
    receiver.script = lambda request: (200, reply.SerializeToString())
    refusals = Feeder("otlp", url=receiver.url).send(resolved()[0], resolved(id="other")[0])
    assert "rejected 1 of the 6 events" in str(refusals[0]) and len(receiver.requests) == 1
