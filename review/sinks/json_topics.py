"""`dispositions` and `reviews` again as JSON topics, for tools that do not read Avro."""

from collections.abc import Sequence
from typing import cast

from ...schemas.errors import UserError
from ...schemas.jsontext import dumps
from ...schemas.records import Decision, Review
from ...schemas.topics import Topic
from ...streams.kafka.log import KafkaLog
from ...streams.kafka.publisher import ProducerRecord, Publisher
from ...streams.kafka.topics import admin_client, create_topics, partition_counts
from .base import Held, Sent, Sink, SinkSettings
from .views import as_json


class JsonTopicsSettings(SinkSettings, frozen=True, kw_only=True):
    name: str = "json"
    history: bool = True


class JsonTopics(Sink[JsonTopicsSettings]):
    settings_type = JsonTopicsSettings
    batch_max = 1000
    _publisher: Publisher | None = None

    @property
    def topics(self) -> list[Topic]:
        return [Topic.DISPOSITIONS, Topic.REVIEWS]

    def takes(self, record: Sent) -> bool:
        return True

    async def start(self, log: KafkaLog) -> None:
        if self._publisher:
            return
        cluster = log.cluster
        layout = {_mirror(topic): log.layout[topic] for topic in self.topics}
        self._publisher = Publisher(cluster, layout)
        async with admin_client(cluster) as admin:
            found = await partition_counts(admin)
            if missing := {t: n for t, n in layout.items() if cluster.name(t) not in found}:
                await create_topics(admin, cluster, missing)
        for topic, count in layout.items():
            if 0 < found.get(cluster.name(topic), count) < count:
                raise UserError(
                    f"{cluster.name(topic)} needs {count} partitions, like the topic that it "
                    "mirrors. Add partitions, or delete it to have it created."
                )

    async def send(self, records: Sequence[Sent]) -> None:
        assert self._publisher
        topic = Topic.REVIEWS if isinstance(records[0], Review) else Topic.DISPOSITIONS
        cases = cast(Sequence[Review | Decision], records)
        try:
            await self._publisher.send(
                _mirror(topic), [ProducerRecord(one.case_key, dumps(as_json(one))) for one in cases]
            )
        except UserError as error:
            raise Held(str(error).rstrip("."), needs_person=True) from None

    async def close(self) -> None:
        publisher, self._publisher = self._publisher, None
        if publisher:
            await publisher.aclose()


def _mirror(topic: Topic) -> Topic:
    # A topic on Kafka alone: a store has no such thing, so it is not among the rest.
    return cast(Topic, f"{topic}-json")
