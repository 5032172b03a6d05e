"""Spans of a small agent, in OpenTelemetry's GenAI conventions."""

import json
from collections import Counter

from vetoline.readers import Mapping, read_value
from vetoline.readers.whole_traces import with_traces_assembled

AT = "2026-01-01T00:00:00.000Z"
TRACE = "ab" * 16
TOOLS = {
    "type": "tool_calls",
    "name": "tools",
    "severity": "critical",
    "forbidden": ["delete_account"],
    "after": {"issue_refund": "check_eligibility"},
}


def wrapped(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": pairs(value)}}
    if isinstance(value, list):
        return {"arrayValue": {"values": [wrapped(inner) for inner in value]}}
    return {"intValue" if isinstance(value, int) else "stringValue": str(value)}


def pairs(attributes):
    return [{"key": key, "value": wrapped(value)} for key, value in attributes.items()]


def span(number, parent, attributes, start=None, end=None, trace=TRACE, **fields):
    """Times are in seconds. By default a span begins at its number, and lasts half a second."""
    start = number if start is None else start
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": str(int(1.7e18) + int(start * 1e9)),
        "endTimeUnixNano": str(int(1.7e18) + int((end or start + 0.5) * 1e9)),
        "attributes": pairs(attributes),
        **fields,
    }


def said(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def calling(name, call_id="c1", **arguments):
    part = {"type": "tool_call", "id": call_id, "name": name, "arguments": arguments}
    return {"role": "assistant", "parts": [part]}


def result(text, call_id="c1"):
    part = {"type": "tool_call_response", "id": call_id, "response": text}
    return {"role": "tool", "parts": [part]}


def chat(messages, reply=None):
    given = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": json.dumps(messages)}
    return given | ({"gen_ai.output.messages": json.dumps([reply])} if reply else {})


def tool(name, call_id="c1", returns="ok", **arguments):
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": json.dumps(arguments),
        "gen_ai.tool.call.result": returns,
    }


def agent(question=None, answer=None):
    given = {"gen_ai.operation.name": "invoke_agent"}
    given |= {"gen_ai.input.messages": json.dumps([said("user", question)])} if question else {}
    return given | (
        {"gen_ai.output.messages": json.dumps([said("assistant", answer)])} if answer else {}
    )


def agent_trace(trace, tools, answer="Done.", question="Refund order A-1", **root):
    """One turn's spans in the order in which they end, and so the root last."""
    messages, spans = [said("system", "Help."), said("user", question)], []
    for number, name in enumerate(tools, 1):
        reply = calling(name, f"c{number}", order="A-1")
        spans.append(span(2 * number, 1, chat(messages, reply), trace=trace))
        spans.append(span(2 * number + 1, 1, tool(name, f"c{number}", order="A-1"), trace=trace))
        messages = [*messages, reply, result("ok", f"c{number}")]
    last = 2 * len(tools) + 2
    spans.append(span(last, 1, chat(messages, said("assistant", answer)), trace=trace))
    return [*spans, span(1, None, agent() | root, end=last + 1, trace=trace)]


def otlp(spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def cases_of(records, mapping=None, skipped=None):
    mapping, skipped = mapping or Mapping(), Counter() if skipped is None else skipped
    found = (one for record in records for one in read_value(record, "p", AT, mapping, skipped))
    return list(with_traces_assembled(found, mapping, skipped))


def calls(case):
    return [call[call["type"]]["name"] for call in case.sample["output_tools"]]
