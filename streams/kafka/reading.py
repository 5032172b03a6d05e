"""Reads the outputs on a topic as cases: JSON, our own Avro, or Avro in Confluent's framing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from ...readers import Mapping, read_message, read_value, skips
from ...readers.confluent import Framed, SchemaId, WriterSchema, unframed
from ...readers.reading import STAGE, Found
from ...schemas import codec
from ...schemas.cases import dead_letter, make_case
from ...schemas.errors import Unreadable
from ...schemas.records import Case, Output, Skipped
from ...schemas.times import Timestamp, from_epoch_ms
from ..schema_registry import SchemaRegistry
from ..totals import unseen_in
from .assignments import KafkaRecord, position_of
from .clock import LOG_APPEND_TIME
from .sending import sent_case


@dataclass
class TopicReader:
    mapping: Mapping
    registry: SchemaRegistry | None

    async def read(
        self, records: Sequence[KafkaRecord], now: Timestamp, skipped: Counter[str]
    ) -> list[Found | Skipped]:
        results: list[Found | Skipped] = []
        own: Counter[str] = Counter()
        # An id that the registry lacks is asked for once a batch: it may yet arrive there.
        schemas: dict[SchemaId, WriterSchema | Unreadable] = {}
        for raw in records:
            data, position, first = raw.value, position_of(raw), len(results)
            # The broker's stamp where there is one, since a producer's may be anything.
            at = from_epoch_ms(raw.timestamp) if raw.timestamp_type == LOG_APPEND_TIME else now
            try:
                if raw.is_tombstone:
                    own[skips.TOMBSTONE] += 1
                elif case := sent_case(raw, at):
                    results.append(case)
                    continue
                elif framed := unframed(data, raw.headers):
                    value = (await self._schema(framed, schemas)).decode(framed.body)
                    results += read_value(value, position, now, self.mapping, own)
                elif data.startswith(codec.MARKER):
                    results.append(_own_avro(data, position, now))
                else:
                    results += read_message(data, position, now, self.mapping, own)
            except Unreadable as problem:
                results.append(dead_letter(problem, data, position, STAGE, now))
            for n in range(first, len(results)):
                if isinstance(found := results[n], Case):
                    results[n] = replace(found, received_at=at)
            if own:
                results += unseen_in(own, [position, raw.timestamp], now)
                skipped.update(own)
                own.clear()
        return results

    async def _schema(
        self, framed: Framed, schemas: dict[SchemaId, WriterSchema | Unreadable]
    ) -> WriterSchema:
        if self.registry is None:
            message = "it names a schema in a registry: give serve --schema-registry URL"
            raise Unreadable("needs_schema_registry", message)
        if framed.schema_id not in schemas:
            schemas[framed.schema_id] = await self.registry.schema(framed.schema_id)
        if isinstance(schema := schemas[framed.schema_id], Unreadable):
            raise schema.with_traceback(None)
        return schema


def _own_avro(data: bytes, position: str, now: Timestamp) -> Case:
    output = codec.decode(data)
    if not isinstance(output, Output):
        raise Unreadable("wrong_record", "an Avro record on outputs must be an Output")
    return make_case(msgspec.structs.asdict(output), position, now)
