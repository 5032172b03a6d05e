"""Kafka's topics and offsets in memory, as the roles and a `Log`'s readers see them."""

from collections import Counter, defaultdict

from vetoline.schemas import codec
from vetoline.schemas.topics import Topic
from vetoline.streams.kafka.assignments import KafkaRecord
from vetoline.streams.kafka.cluster import Cluster
from vetoline.streams.kafka.publisher import Publisher
from vetoline.streams.kafka.topics import BY_CASE
from vetoline.streams.log import Entry


class MemoryBroker:
    host = "kafka"
    is_archive = False

    def __init__(self, partitions=2):
        self.cluster = Cluster("127.0.0.1:1", plaintext=True)
        self.layout = {
            t: partitions if t in (Topic.OUTPUTS, Topic.SPANS, *BY_CASE) else 1 for t in Topic
        }
        # By topic and partition: no two roles read the same topic.
        self.commits = Counter()
        self.generations = {}
        self.size = 0
        self._messages = defaultdict(list)
        self._entries = defaultdict(list)

    def append(self, topic, partition, messages):
        self._messages[topic, partition] += messages
        self.size += len(messages)

    def end(self, topic, partition):
        return len(self._messages[topic, partition])

    def fetch(self, topic, partition, start, count):
        name, messages = self.cluster.name(topic), self._messages[topic, partition]
        return [
            KafkaRecord(name, partition, offset, 0, 0, b"", message.value, False, [])
            for offset, message in enumerate(messages[start : start + count], start)
        ]

    def records(self, topic):
        return [e.record for n in range(self.layout[topic]) for e in self._decoded(topic, n)]

    async def offset_at(self, topic, partition, time_ms):
        return 0

    async def client_ids(self, role):
        return set()

    async def starts(self, topic):
        return dict.fromkeys(range(self.layout[topic]), 0)

    async def ends(self, topic):
        return {n: self.end(topic, n) for n in range(self.layout[topic])}

    async def read(self, topic, *, partitions=None, start=None, containing=None, follow=False):
        for n in range(self.layout[topic]) if partitions is None else partitions:
            if entries := self._decoded(topic, n)[(start or {}).get(n, 0) :]:
                yield entries

    def _decoded(self, topic, partition):
        entries = self._entries[topic, partition]
        for raw in self.fetch(topic, partition, len(entries), self.size):
            entries.append(Entry(partition, raw.offset, codec.decode_from(topic, raw.value)))
        return entries


class MemoryPublisher(Publisher):
    """A write goes in pieces, may be cut off between them, and may land twice, as a retry's can."""

    def __init__(self, broker, chance, pause):
        super().__init__(broker.cluster, broker.layout)
        self._broker, self._chance, self._pause = broker, chance, pause

    async def _deliver(self, topic, partition, messages, start):
        piece = messages[start : start + self._chance.randint(1, 8)]
        for _ in range(2 if self._chance.random() < 0.1 else 1):
            await self._pause()
            self._broker.append(topic, partition, piece)
        end = self._broker.end(topic, partition)
        await self._pause()
        return len(piece), end
