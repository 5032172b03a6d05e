"""Live traces, from HTTP to their decisions, in one worker with every role.

    python benchmarks/traces.py [--traces 10000]

A turn is eight spans in OTLP protobuf: an agent, four model calls that each repeat the history
and offer four tools, and three tool calls.
"""

import argparse
import asyncio
import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.request import Request, urlopen

import psutil
from ingest import MARK, Client, cpu_s, worker
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from through_kafka import broker, new_topics, written
from workload import AGENT_CHECKS, TOOLS

from vetoline.readers import Mapping, read_otlp
from vetoline.readers.whole_traces import with_traces_assembled
from vetoline.schemas.topics import Topic

PROSE = "Unused items can be returned for a full refund within 30 days of delivery. "
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}
OFFER = [
    {"type": "function", "name": name, "description": PROSE, "parameters": SCHEMA}
    for name in (*TOOLS, "delete_account")
]
PROTOBUF = "application/x-protobuf"
TRACES_A_REQUEST = 25
EXPORTERS = 4


def said(role: str, **part: object) -> dict:
    return {"role": role, "parts": [{"type": "text"} | part]}


def turn(tools: list[str], trace: int) -> Iterator[dict[str, str]]:
    """Each span's attributes, the root's last. Only the system prompt and tools are shared."""
    own = f"{MARK}-{trace}"
    messages = [said("system", content=PROSE * 6), said("user", content=f"Refund order {own}.")]
    for number, name in enumerate([*tools, None]):
        call = {"id": f"call_{own}-{number}", "name": name, "arguments": {"order": "A-1"}}
        reply = (
            said("assistant", type="tool_call", **call)
            if name
            else said("assistant", content=PROSE * 4)
        )
        yield {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": "openai",
            "gen_ai.request.model": "model",
            "gen_ai.response.id": f"response-{number}",
            "gen_ai.tool.definitions": json.dumps(OFFER),
            "gen_ai.input.messages": json.dumps(messages),
            "gen_ai.output.messages": json.dumps([reply]),
        }
        if name:
            yield {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": name,
                "gen_ai.tool.call.id": call["id"],
                "gen_ai.tool.call.arguments": json.dumps(call["arguments"]),
                "gen_ai.tool.call.result": PROSE * 3,
            }
            result = said("tool", type="tool_call_response", id=call["id"], response=PROSE * 3)
            messages += [reply, result]
    yield {"gen_ai.operation.name": "invoke_agent", "session.id": own, "user.id": "u-1"}


def request(tools: list[str], traces: int, kind: bytes, *, with_root: bool = True) -> bytes:
    """`kind` is four bytes of the trace's id, and the client puts its own number in eight more."""
    made = ExportTraceServiceRequest()
    spans = made.resource_spans.add().scope_spans.add().spans
    for trace in range(traces):
        steps = list(turn(tools, trace))
        for number, attributes in enumerate(steps if with_root else steps[:-1], 1):
            span = spans.add(
                trace_id=kind + trace.to_bytes(4) + MARK.encode(), span_id=number.to_bytes(8)
            )
            span.start_time_unix_nano, span.end_time_unix_nano = (
                number * 10**9,
                number * 10**9 + 10**8,
            )
            if number < len(steps):
                span.parent_span_id = len(steps).to_bytes(8)
            else:
                span.start_time_unix_nano = 1
            for key, value in attributes.items():
                span.attributes.add(key=key).value.string_value = value
    return made.SerializeToString()


def wait_for_decisions(log: object, count: int, process: psutil.Popen, every_s: float) -> float:
    """The worker's highest resident memory meanwhile, in MB."""
    peak_mb = 0.0
    while True:
        peak_mb = max(peak_mb, process.memory_info().rss / 1e6)
        if written(log, Topic.DISPOSITIONS) >= count:
            return peak_mb
        assert process.poll() is None, "the worker has ended"
        time.sleep(every_s)


def live(address: str, folder: Path, traces: int) -> None:
    log, env = new_topics(address)
    with worker(folder, env) as (process, url):
        body, began_s = request(TOOLS, TRACES_A_REQUEST, b"good"), cpu_s(process)
        client = Client(f"{url}/v1/traces", body, PROTOBUF)
        asyncio.run(client.at_its_pace(traces // TRACES_A_REQUEST, EXPORTERS))
        done = client.answers[200] * TRACES_A_REQUEST
        wait_for_decisions(log, done, process, 0.5)
        print(f"{done:,} turns of {len(body) // TRACES_A_REQUEST:,} bytes: ", end="")
        print(f"{8 * done / (cpu_s(process) - began_s):,.0f} spans per CPU-second")
        delays = []
        for number in range(5):
            rogue = request(["delete_account"], 1, b"bad%d" % number)
            began = time.monotonic()
            urlopen(Request(f"{url}/v1/traces", rogue, {"Content-Type": PROTOBUF}))
            wait_for_decisions(log, done + number + 1, process, 0.02)
            delays.append(time.monotonic() - began)
        print(f"From the root span to its veto: {min(delays):.2f} to {max(delays):.2f} s")


def held_open(address: str, folder: Path, traces: int) -> None:
    """With no root, they all stay open, and then close within seconds of each other."""
    log, env = new_topics(address)
    with worker(folder, env, "--trace-silence", "60") as (process, url):
        body = request(TOOLS, TRACES_A_REQUEST, b"open", with_root=False)
        client = Client(f"{url}/v1/traces", body, PROTOBUF)
        asyncio.run(client.at_its_pace(traces // TRACES_A_REQUEST, EXPORTERS))
        assert written(log, Topic.DISPOSITIONS) == 0, "some closed before all were open"
        count = client.answers[200] * TRACES_A_REQUEST
        peak_mb = wait_for_decisions(log, count, process, 0.2)
        print(f"{count:,} open traces, until all are decided: at most {peak_mb:.0f} MB")


def by_size() -> None:
    for calls in (50, 100, 200, 400):
        body, began_s = request(["search_policy"] * calls, 1, b"long"), time.process_time()
        spans = read_otlp(body, "", "", Mapping(), signal="traces", encoding="protobuf")
        (case,) = with_traces_assembled(spans, Mapping(), Counter())
        used_s = time.process_time() - began_s
        assert len(case.sample["output_tools"]) == calls and "unread" not in case.sample
        print(f"One trace of {len(body) / 1e6:.1f} MB: {used_s / len(body) * 1e9:.0f} ms a MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=10_000)
    traces = parser.parse_args().traces
    by_size()
    with broker() as address, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "graders.json").write_text(json.dumps(AGENT_CHECKS))
        live(address, folder, traces)
        held_open(address, folder, traces)


if __name__ == "__main__":
    main()
