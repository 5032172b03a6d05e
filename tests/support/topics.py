"""A test's own prefix on the shared broker."""

import asyncio
import uuid

from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.cluster import Cluster
from vetoline.streams.kafka.log import KafkaLog
from vetoline.streams.kafka.publisher import ProducerRecord, Publisher
from vetoline.streams.kafka.topics import ensure_topics
from vetoline.streams.log import records_of

from .commands import wait_until


class Topics:
    def __init__(self, address, partitions=2):
        self.cluster = Cluster(address, f"t{uuid.uuid4().hex[:10]}", plaintext=True)
        self.layout = asyncio.run(ensure_topics(self.cluster, partitions))
        self.log = KafkaLog(self.cluster, self.layout)
        self.env = {"VETOLINE_KAFKA": address, "VETOLINE_PREFIX": self.cluster.prefix}

    def records(self, topic):
        return asyncio.run(records_of(self.log, Topic(topic)))

    def wait_for(self, topic, count, timeout_s=60):
        """All of the topic's records, once there are at least `count`."""
        return wait_until(lambda: len(found := self.records(topic)) >= count and found, timeout_s)

    def decisions(self):
        """Each case's last revision, by case id."""
        ordered = sorted(self.records("dispositions"), key=lambda decision: decision.revision)
        return {decision.case_id: decision for decision in ordered}

    def wait_for_decisions(self, count, timeout_s=60):
        return wait_until(lambda: len(found := self.decisions()) >= count and found, timeout_s)

    def put(self, topic, values, key=None, patience_s=30):
        """Bytes as they are, as an outside client would write them."""

        async def send():
            async with Publisher(self.cluster, self.layout, patience_s) as publisher:
                await publisher.send(Topic(topic), [ProducerRecord(key, value) for value in values])

        asyncio.run(send())
