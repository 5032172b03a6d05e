"""The HTTP server's answers, in process, over a real broker."""

import asyncio
import gzip
import json
import logging
from collections import Counter
from contextlib import asynccontextmanager
from io import BytesIO

import aiohttp
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from support.contracts import output
from support.topics import Topics
from vetoline.readers import Mapping
from vetoline.schemas.errors import UserError
from vetoline.schemas.topics import Topic
from vetoline.streams.http import bodies, connections, ingest
from vetoline.streams.http import listening as ports
from vetoline.streams.http.access import Access
from vetoline.streams.http.server import listening
from vetoline.streams.kafka.cluster import Cluster
from vetoline.streams.kafka.local import free_port
from vetoline.streams.kafka.publisher import Publisher
from vetoline.streams.log import records_of

OUTPUTS, TRACES, LOGS = "/v1/outputs", "/v1/traces", "/v1/logs"
JSON = {"Content-Type": "application/json"}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
GZIP = {"Content-Encoding": "gzip"}
REPLY = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "Here."}]}])
ONE = json.dumps(output("one"))


@pytest.fixture(scope="module")
def shared(broker):
    return Topics(broker.address)


class Server:
    def __init__(self, topics, cluster=None, token=None):
        self.topics, self.cluster = topics, cluster or topics.cluster
        self.access = Access("127.0.0.1", token)
        self.counts = Counter()

    @asynccontextmanager
    async def running(self):
        async with Publisher(self.cluster, self.topics.layout) as self.publisher:
            routes = ingest.Ingest(self.publisher, Mapping(), self.counts).routes()
            async with (
                listening(routes, self.access, 0, self.counts) as self.address,
                aiohttp.ClientSession(self.address) as self.session,
            ):
                yield self

    async def request(self, path, body, headers=JSON):
        async with self.session.post(path, data=body, headers=headers) as response:
            response.body = await response.read()
        if response.content_type == "application/json":
            response.body = json.loads(response.body)
        return response

    async def connect(self, sent=b""):
        reader, writer = await asyncio.open_connection(*self.address[7:].split(":"))
        writer.write(sent)
        await writer.drain()
        return reader, writer

    def post(self, *request):
        """The response. What it added to Kafka is in `outputs` and `letters`."""

        async def run():
            log = self.topics.log
            start = await log.ends(Topic.OUTPUTS)
            buried = (await log.ends(Topic.DEAD_LETTERS))[0]
            async with self.running():
                response = await self.request(*request)
            batches = log.read_raw(Topic.OUTPUTS, start=start)
            self.outputs = [json.loads(raw.value) async for batch in batches for raw in batch]
            self.letters = (await records_of(log, Topic.DEAD_LETTERS))[buried:]
            return response

        return asyncio.run(run())

    def answers(self, *requests):
        async def run():
            async with self.running():
                return [await self.request(*request) for request in requests]

        return asyncio.run(run())

    @property
    def ids(self):
        return sorted(one["id"] for one in self.outputs)


@pytest.fixture
def server(shared):
    return Server(shared)


def traces(*messages):
    """A span of a model's call for each; None is one without text."""
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    for number, text in enumerate(messages, 1):
        span = spans.add(trace_id=b"t" * 16, span_id=number.to_bytes(8))
        span.attributes.add(key="gen_ai.operation.name").value.string_value = "chat"
        if text:
            span.attributes.add(key="gen_ai.output.messages").value.string_value = text
    return request.SerializeToString()


def test_a_record_an_array_and_gzipped_lines_are_on_kafka_when_answered(server):
    rows = [output("a"), {"id": "b", "output": "Hello."}]
    lines = gzip.compress("\n".join(map(json.dumps, rows)).encode())
    for body, headers, ids in (
        (ONE, {}, ["one"]),
        (json.dumps(rows), JSON, ["a", "b"]),
        (lines, GZIP, ["a", "b"]),
    ):
        response = server.post(OUTPUTS, body, headers)
        assert (response.status, response.body["accepted"], server.ids) == (200, len(ids), ids)


def test_one_bad_entry_is_a_dead_letter_and_does_not_sink_its_batch(server):
    response = server.post(OUTPUTS, f'{ONE}\n{{"broken\n{{"reply": "Hi."}}')
    assert (response.status, response.body["unreadable"], server.ids) == (200, 2, ["one"])
    causes = ["not_json", "unknown_shape"]
    assert [problem["cause"] for problem in response.body["problems"]] == causes
    assert [letter.cause for letter in server.letters] == causes


def test_a_retry_of_records_without_ids_makes_the_same_cases(server):
    body = json.dumps([{"output": "Yes."}] * 2).encode()
    server.post(OUTPUTS, body)
    first = server.ids
    server.post(OUTPUTS, gzip.compress(body), GZIP)
    assert server.ids == first and len(set(first)) == 2
    server.post(OUTPUTS, json.dumps([{"output": "Yes."}] * 3))
    assert not set(server.ids) & set(first)


def test_a_body_that_cannot_be_read_is_refused_with_its_cause(server):
    expected = [
        (b"", JSON, 400, "not_json"),
        (b"<html>", JSON, 400, "not_json"),
        (b"\xff\xfe", JSON, 400, "not_utf8"),
        (b'{"reply": "Hi."}', JSON, 400, "unknown_shape"),
        (ONE, GZIP, 400, "bad_gzip"),
        (gzip.compress(f"{ONE}\n".encode() * 99)[:-9], GZIP, 400, "bad_gzip"),
        (ONE, {"Content-Encoding": "br"}, 415, "bad_encoding"),
    ]
    answers = server.answers(*((OUTPUTS, body, headers) for body, headers, *_ in expected))
    assert [(a.status, a.body["cause"]) for a in answers] == [row[2:] for row in expected]
    assert "--map output=PATH" in answers[3].body["message"]


def test_the_size_limit_holds_as_sent_in_chunks_and_after_decompression(server, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_BYTES_MAX", 100_000)
    fits = ONE.encode().ljust(100_000)

    async def chunks():
        yield fits
        yield b" "

    answers = server.answers(
        (OUTPUTS, fits),
        (OUTPUTS, gzip.compress(fits), GZIP),
        (OUTPUTS, fits + b" "),
        (OUTPUTS, chunks()),
        (TRACES, gzip.compress(fits + b" "), JSON | GZIP),
    )
    assert [answer.status for answer in answers] == [200, 200, 413, 413, 413]


def test_spans_are_on_kafka_when_answered(server):
    before = len(server.topics.records("spans"))
    response = server.post(TRACES, gzip.compress(traces(REPLY, None)), PROTOBUF | GZIP)
    assert (response.status, response.content_type) == (200, "application/x-protobuf")
    assert not ExportTraceServiceResponse.FromString(response.body).partial_success.rejected_spans
    assert len(server.topics.records("spans")) == before + 2


def test_a_bad_entry_is_a_partial_success(server):
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"timeUnixNano": "soon"}]}]}]}
    response = server.post(LOGS, json.dumps(logs))
    assert (response.status, response.body["partialSuccess"]["rejectedLogRecords"]) == (200, "1")
    assert len(server.letters) == 1


def test_otlp_gets_200_when_empty_and_a_status_when_malformed(server):
    empty, empty_json, broken, broken_json, text = server.answers(
        (LOGS, b"", PROTOBUF),
        (TRACES, b"{}"),
        (TRACES, b"\xff\xff", PROTOBUF),
        (LOGS, b"[1]"),
        (TRACES, b"{}", {"Content-Type": "text/plain"}),
    )
    assert (empty.status, empty.body, empty_json.status, empty_json.body) == (200, b"", 200, {})
    assert (broken.status, broken_json.status, text.status) == (400, 400, 415)
    assert "protobuf" in Status.FromString(broken.body).message
    assert "OTLP" in broken_json.body["message"]


def test_calls_without_text_are_counted_and_the_setting_is_named_once(server, caplog):
    call = {"call_type": "completion", "status": "success", "messages": [], "response": None}
    with caplog.at_level(logging.WARNING, "vetoline"):
        answers = server.answers(*[(OUTPUTS, json.dumps([call, call]))] * 3)
    assert [answer.status for answer in answers] == [200] * 3
    assert server.counts["skipped", "no_text"] == 6
    assert caplog.text.count("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY") == 1


def test_without_a_token_a_web_page_cannot_post(server):
    pages = [{"Origin": "https://page.example"}, {"Origin": "null"}, {"Host": "page.example:80"}]
    programs = [{"Host": "localhost:4318"}, {"Host": "[::1]:4318"}]
    answers = server.answers(*((OUTPUTS, ONE, headers) for headers in pages + programs))
    assert [answer.status for answer in answers] == [403, 403, 403, 200, 200]


def test_a_token_that_is_set_is_required(shared):
    given = ["", "Bearer wrong", "Bearer é", "Basic sesame", "Bearer sesame", "bearer sesame"]
    requests = ((OUTPUTS, ONE, {"Authorization": one, "Host": "ingest.example"}) for one in given)
    answers = Server(shared, token="sesame").answers(*requests)
    assert [answer.status for answer in answers] == [401, 401, 401, 401, 200, 200]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example"])
def test_an_address_beyond_loopback_needs_a_token(host):
    with pytest.raises(UserError, match="VETOLINE_TOKEN"):
        Access(host)
    assert "sesame" not in repr(Access(host, "sesame"))


def test_kafka_being_away_is_503_with_retry_after(shared, monkeypatch):
    monkeypatch.setattr(ingest, "_PATIENCE_S", 0.2)
    server = Server(shared, Cluster(f"127.0.0.1:{free_port()}", plaintext=True))
    answers = server.answers((OUTPUTS, ONE), (TRACES, traces(REPLY), PROTOBUF))
    assert [(a.status, a.headers["Retry-After"]) for a in answers] == [(503, "1")] * 2


def test_behind_a_write_that_is_stuck_a_request_is_refused_without_waiting(shared, monkeypatch):
    monkeypatch.setattr(ingest, "_BEHIND_S", 0)

    async def run():
        away = Cluster(f"127.0.0.1:{free_port()}", shared.cluster.prefix, plaintext=True)
        async with Server(shared, away).running() as server:
            posts = [asyncio.create_task(server.request(OUTPUTS, ONE)) for _ in range(2)]
            done, (stuck,) = await asyncio.wait(posts, return_when=asyncio.FIRST_COMPLETED)
            server.publisher.cluster = shared.cluster
            return done.pop().result().status, (await stuck).status

    assert asyncio.run(run()) == (503, 200)


def test_under_overload_requests_get_503_and_every_200_is_on_kafka(topics, monkeypatch):
    monkeypatch.setattr(ingest, "_ROOM_BYTES", 200_000)

    async def run():
        async with Server(topics).running() as server:
            rows = (json.dumps(output(f"c{n}", "word " * 4000)) for n in range(80))
            answers = await asyncio.gather(*(server.request(OUTPUTS, row) for row in rows))
            assert (await server.request(OUTPUTS, ONE)).status == 200
        batches = topics.log.read_raw(Topic.OUTPUTS)
        return answers, [json.loads(raw.value)["id"] async for batch in batches for raw in batch]

    answers, ids = asyncio.run(run())
    assert {answer.status for answer in answers} == {200, 503}
    taken = [f"c{n}" for n, answer in enumerate(answers) if answer.status == 200]
    assert sorted(ids) == sorted([*taken, "one"])


def begun(body, sent_bytes):
    head = f"POST {OUTPUTS} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body[:sent_bytes]


def test_a_client_that_pauses_in_a_large_upload_keeps_nobody_out(server):
    mib = 1024 * 1024
    body = f"{ONE.ljust(mib - 1)}\n".encode() * 34

    async def run():
        async with server.running():
            paused, writer = await server.connect(begun(body, 33 * mib))
            await asyncio.sleep(0.2)
            small = await server.request(OUTPUTS, ONE)
            writer.write(body[33 * mib :])
            finished = await paused.readline()

            paused, writer = await server.connect(begun(body, 33 * mib))
            await asyncio.sleep(1.5)
            large = await server.request(OUTPUTS, BytesIO(body[: 2 * mib]))
            evicted = await paused.readline()
            writer.close()
            return small.status, int(finished.split()[1]), large.status, int(evicted.split()[1])

    assert asyncio.run(run()) == (200, 200, 200, 503)


@pytest.mark.parametrize("sent", [b"", b"POST /v1/out", begun(ONE.encode(), 5)])
def test_past_the_cap_the_oldest_waiting_connection_makes_room(server, monkeypatch, caplog, sent):
    monkeypatch.setattr(connections, "CONNECTIONS_MAX", 20)

    async def run():
        async with server.running():
            waiting = []
            for _ in range(50):
                waiting.append(await server.connect(sent))
                await asyncio.sleep(0.002)
            status = (await server.request(OUTPUTS, ONE)).status
            closed = [reader.at_eof() or bool(reader.exception()) for reader, _ in waiting]
            for _, writer in waiting:
                writer.close()
            return status, closed

    assert asyncio.run(run()) == (200, [True] * 31 + [False] * 19)
    assert not [record for record in caplog.records if record.exc_info]


def test_an_idle_connection_is_closed(server, monkeypatch):
    monkeypatch.setattr(ports, "IDLE_S", 0.1)

    async def run():
        async with server.running(), asyncio.timeout(10):
            idle = [await server.connect(sent) for sent in (b"", b"POST /v1/out")]
            return [await reader.read() for reader, _ in idle]

    assert asyncio.run(run()) == [b"", b""]


def test_serve_asks_for_the_token_before_it_needs_a_broker(project):
    refused = project.run("serve", "--http", 0, "--host", "0.0.0.0", exits=2)
    assert "Set VETOLINE_TOKEN" in refused.stderr
