"""aiokafka's client, made to go on when one broker falls silent without closing its connections.

Stock aiokafka asks one broker at a time, and makes one connection at a time, so a silent broker
holds up all the others until each request times out. This client asks the next broker when one is
slow, and drops its connections to a broker as soon as the cluster has given that broker up.
"""

import asyncio
import random
from collections import defaultdict
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

from aiokafka import errors
from aiokafka.client import AIOKafkaClient, ConnectionGroup
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.structs import BrokerMetadata

T = TypeVar("T")

_METADATA_AGE_MS = 2000
_ASK_NEXT_AFTER_S = 0.5
_CONNECT_TIMEOUT_S = 5


def with_failover(owner: T) -> T:
    """For a consumer, producer or admin client that has not started. None takes a client class."""
    client: Any = getattr(owner, "_client", None) or vars(owner)["client"]
    client.__class__ = FailoverClient
    client.prepare()
    return owner


class FailoverClient(AIOKafkaClient):
    # In its place, each connection has a lock of its own.
    _get_conn_lock = nullcontext()  # pyright: ignore[reportAssignmentType, reportIncompatibleMethodOverride]

    def prepare(self) -> None:
        self._metadata_max_age_ms = _METADATA_AGE_MS
        self._connecting: dict[Any, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._last_to_answer = None
        self._is_closed = asyncio.Event()
        self.cluster._bootstrap_brokers = {
            f"seed-{n}": BrokerMetadata(f"seed-{n}", host, port, None)  # pyright: ignore[reportArgumentType]
            for n, (host, port, _) in enumerate(self.hosts)
        }

    async def bootstrap(self) -> None:
        if not await self._metadata_update(self.cluster, ()):
            raise errors.KafkaConnectionError("No broker answers.")
        self._sync_task = self._sync_task or asyncio.create_task(self._md_synchronizer())

    async def close(self) -> None:
        self._is_closed.set()
        self._abort(*self._conns)
        await super().close()
        # The sockets close in the loop's next turn.
        await asyncio.sleep(0)

    def get_random_node(self) -> Any:
        if self._last_to_answer in self.cluster._brokers:
            return self._last_to_answer
        return super().get_random_node()

    async def _get_conn(
        self, node_id: Any, *, group: Any = ConnectionGroup.DEFAULT, no_hint: bool = False
    ) -> Any:
        if (connection := self._conns.get((node_id, group))) and connection.connected():
            return connection
        with suppress(TimeoutError):
            async with asyncio.timeout(_CONNECT_TIMEOUT_S), self._connecting[node_id, group]:
                return await super()._get_conn(node_id, group=group)
        return None

    async def _wait_on_metadata(self, topic: str) -> Any:
        """Stock aiokafka waits for ever if another task closes the client meanwhile."""
        if (partitions := self.cluster.partitions_for_topic(topic)) is not None:
            return partitions
        known = asyncio.create_task(super()._wait_on_metadata(topic))
        closed = asyncio.create_task(self._is_closed.wait())
        try:
            await asyncio.wait([known, closed], return_when=asyncio.FIRST_COMPLETED)
        finally:
            known.cancel()
            closed.cancel()
        if not known.done():
            raise errors.ProducerClosed
        return known.result()

    async def _metadata_update(self, cluster_metadata: Any, topics: Any) -> bool:
        known = random.sample([*self.cluster._brokers], len(self.cluster._brokers))
        # The addresses that we were given come last. They help when every broker has moved.
        nodes = [*known, *self.cluster._bootstrap_brokers]
        request = MetadataRequest(None if topics is None else list(topics))
        if not (answer := await self._first_answer(nodes, request)):
            return False
        node, metadata = answer
        cluster_metadata.update_metadata(metadata)
        live = self.cluster._brokers
        # A seed is one of the brokers under another name.
        asked = self.cluster.broker_metadata(node)
        same = (one.nodeId for one in live.values() if asked and one[1:3] == asked[1:3])
        self._last_to_answer = next(same, None)
        self._abort(*(key for key in self._conns if key[0] not in live))
        return True

    async def _first_answer(self, nodes: list[Any], request: Any) -> tuple[Any, Any] | None:
        async def ask(node: Any) -> tuple[Any, Any] | None:
            with suppress(errors.KafkaError):
                metadata: Any = await self.send(node, request)
                return (node, metadata) if metadata.brokers else None
            return None

        asking: set[asyncio.Task[Any]] = set()
        try:
            while nodes or asking:
                if nodes:
                    asking.add(asyncio.create_task(ask(nodes.pop(0))))
                done, asking = await asyncio.wait(
                    asking, timeout=_ASK_NEXT_AFTER_S, return_when=asyncio.FIRST_COMPLETED
                )
                for task in done:
                    if answer := task.result():
                        return answer
            return None
        finally:
            for task in asking:
                task.cancel()

    def _abort(self, *keys: Any) -> None:
        """An orderly close would wait for the broker. Requests in flight fail, and are retried."""
        for key in keys:
            connection = self._conns.pop(key)
            if connection._writer:
                connection._writer.transport.abort()
            connection.close()
