"""Topics that the user already has, written by Confluent's own clients."""

import asyncio
import json
from base64 import b64encode
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.schema_registry import (
    Schema,
    SchemaReference,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from support.commands import wait_until
from support.contracts import CHECKS, output, write_contract
from support.grading import NOW, PLANTED_KEY
from support.schema_registry import Registry
from vetoline.readers import Mapping
from vetoline.schemas.errors import UserError
from vetoline.streams import schema_registry
from vetoline.streams.kafka.assignments import KafkaRecord
from vetoline.streams.kafka.reading import TopicReader
from vetoline.streams.kafka.topics import admin_client, create_topics, partitions_of

MAP = ("--map", "output=reply.text", "--map", "id=request_id")
REPLY = {"type": "record", "name": "Reply", "fields": [{"name": "text", "type": "string"}]}
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}


def schema(reply=REPLY, **types):
    types = {"request_id": "long", "reply": reply, **types}
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    return json.dumps({"type": "record", "name": "Exchange", "fields": fields})


def row(id, text="Hello.", **fields):
    return {"request_id": id, "reply": {"text": text}, **fields}


def serialized(registry, record, written=None, **settings):
    """A value and its headers."""
    client = SchemaRegistryClient({"url": registry.url})
    settings["subject.name.strategy.type"] = "TOPIC"
    context = SerializationContext("replies", MessageField.VALUE, [])
    value = AvroSerializer(client, written or schema(), conf=settings)(record, context)
    return value, context.headers


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry


class OwnTopic:
    def __init__(self, topics):
        self.name = topics.cluster.name("replies")
        self._producer = Producer({"bootstrap.servers": topics.cluster.address})

        async def create():
            async with admin_client(topics.cluster) as admin:
                await create_topics(admin, topics.cluster, {"replies": 3})

        asyncio.run(create())

    def produce(self, value, headers=None):
        self._producer.produce(self.name, value, headers=headers, partition=2)
        assert self._producer.flush(60) == 0


def read(registry, *messages):
    """The cases and dead letters that intake makes of these."""
    records = [
        KafkaRecord("replies", 0, offset, 0, 0, b"", value or b"", value is None, headers)
        for offset, (value, headers) in enumerate(messages)
    ]
    mapping = Mapping.parse(MAP[1::2], None)
    reader = TopicReader(mapping, registry and schema_registry.SchemaRegistry(registry.url))
    return asyncio.run(reader.read(records, NOW, Counter()))


def test_a_topic_is_graded_from_its_attachment_on_in_avro_and_json(project, topics, registry):
    write_contract(project, CHECKS)
    own = OwnTopic(topics)
    own.produce(*serialized(registry, row(1, "History.")))
    options = ("--topic", own.name, "--schema-registry", registry.url, *MAP)
    assert project.serve(*options).wait_for("Records left out: 1.").stop() == 0
    # As Kafka does with the offsets of a group that has been idle for a week.
    admin = AdminClient({"bootstrap.servers": topics.cluster.address})
    (deleted,) = admin.delete_consumer_groups([topics.cluster.name(f"intake.{own.name}")]).values()
    deleted.result()

    own.produce(*serialized(registry, row(7000000000000000001, PLANTED_KEY)))
    own.produce(None)
    own.produce(b"not a record")
    own.produce(json.dumps({"reply": {"text": "No id."}}))
    registry.failure = 503, {}
    worker = project.serve(*options).wait_for("Its records wait")
    topics.put("outputs", [json.dumps(output("meanwhile")).encode()])
    assert list(topics.wait_for_decisions(1)) == ["meanwhile"]

    registry.failure = None
    found = {id: one.disposition for id, one in topics.wait_for_decisions(3).items()}
    assert found == {"meanwhile": "pass", "7000000000000000001": "fail", f"{own.name}:2:4": "pass"}
    (letter,) = topics.wait_for("dead-letters", 1)
    assert (letter.position, letter.cause) == (f"{own.name}:2:3", "not_json")
    assert PLANTED_KEY not in worker.output


def test_from_start_grades_the_history_too(project, topics):
    write_contract(project, CHECKS)
    own = OwnTopic(topics)
    own.produce(json.dumps(row("old")))
    project.serve("--topic", own.name, "--from-start", *MAP)
    assert list(topics.wait_for_decisions(1)) == ["old"]
    for name, said in (
        (f"{own.name}z", f'mean "{own.name}"'),
        (topics.cluster.name("cases"), "own"),
    ):
        with pytest.raises(UserError, match=said):
            asyncio.run(partitions_of(topics.cluster, name))


def test_a_schema_is_named_by_prefix_or_header_and_fetched_once(registry):
    by_prefix = serialized(registry, row(1))
    by_header = serialized(
        registry, row(2), **{"schema.id.serializer": header_schema_id_serializer}
    )
    assert by_header[1] and not by_prefix[1]
    registry.requests.clear()
    assert [case.id for case in read(registry, *[by_prefix, by_header] * 2)] == [*"1212"]
    assert [one.path.split("/")[2] for one in registry.requests] == ["ids", "guids"]


def test_references_are_followed_and_avros_own_types_become_text(registry):
    registry.register("reply", {"schema": json.dumps(REPLY)})
    types = {
        "total": MONEY,
        "at": {"type": "long", "logicalType": "timestamp-millis"},
        "raw": "bytes",
        "score": ["null", "double"],
    }
    written = Schema(schema("Reply", **types), "AVRO", [SchemaReference("Reply", "reply", 1)])
    at = datetime(2026, 1, 2, tzinfo=UTC)
    record = row(1, total=Decimal("12.50"), at=at, raw=b"a\xff", score=float("nan"))
    (case,) = read(registry, serialized(registry, record, written))
    assert case.sample["output_text"] == "Hello."
    assert [case.item[name] for name in types] == ["12.50", at.isoformat(), "a\\xff", None]


def test_json_schema_framing_is_read_and_protobuf_is_named(registry):
    for kind in ("JSON", "PROTOBUF"):
        registry.register(kind, {"schema": "{}", "schemaType": kind})
    framed = ((b"\0" + id.to_bytes(4) + json.dumps(row(1)).encode(), []) for id in (1, 2))
    case, letter = read(registry, *framed)
    assert (case.id, letter.cause) == ("1", "unsupported_schema")


def test_a_record_that_does_not_fit_its_schema_is_never_misread(registry):
    value, _ = serialized(registry, row(1))
    damaged = (value[:-1], value + b"\0", b"\0\0\0\0\x09" + value[5:])
    causes = [letter.cause for letter in read(registry, *((one, []) for one in damaged))]
    assert causes == ["bad_avro", "bad_avro", "unknown_schema"]
    assert "--schema-registry" in read(None, (value, []))[0].message


@pytest.mark.parametrize("failure", [(401, {}), (404, {"error_code": 404}), (200, "a web page")])
def test_a_registry_that_fails_is_waited_for_with_its_login(registry, monkeypatch, caplog, failure):
    monkeypatch.setattr(schema_registry, "_RETRY_S", 0.01)
    monkeypatch.setenv("VETOLINE_SCHEMA_REGISTRY_USERNAME", "key")
    monkeypatch.setenv("VETOLINE_SCHEMA_REGISTRY_PASSWORD", "sesame")
    message = serialized(registry, row(1))
    registry.failure = failure
    with ThreadPoolExecutor() as pool:
        reading = pool.submit(read, registry, message)
        try:
            wait_until(lambda: f"answers {failure[0]}" in caplog.text)
        finally:
            registry.failure = None
    assert reading.result()[0].id == "1" and "sesame" not in caplog.text
    assert (
        registry.requests[-1].headers["authorization"]
        == f"Basic {b64encode(b'key:sesame').decode()}"
    )
